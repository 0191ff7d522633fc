"""Running a forecaster over the cells of a backtest: planning, resuming, limits and the manifest."""
