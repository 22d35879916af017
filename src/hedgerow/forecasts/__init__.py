"""Jobs on tables of forecasts, and their saved state."""
