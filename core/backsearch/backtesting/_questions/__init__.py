"""Questions, the files that hold them, and the forecasts that answer them."""
