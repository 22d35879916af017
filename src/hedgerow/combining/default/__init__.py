"""The default combiner: a few online members, blended, under a learner that certifies the result.

guard        sets aside values that are wildly out of line
voices       three convex mixes of the experts, blended into a base forecast
regression   corrects the base from recent errors and the experts' deviations
sharing      the same regression, and one more mix, fitted over all series
top          blends those members; Squint then plays the blend against the experts
"""
