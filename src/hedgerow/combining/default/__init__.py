"""The default method: named members, blended, under a learner that certifies the result.

`members/` lists the members, and `member.py` says what one is. `method.all_stages` calls:

forecast_per_series         the guard, the base forecast, and the members that see one series
forecast_across_horizons    the members that see all horizons of one series
sum_across_series           the shared members' sums, by horizon and time
fit_shared                  their fits to the running totals
forecast_shared             their forecasts
blend_members               one forecast out of the members'
certify                     AdaHedge, on that forecast and the experts'
"""
