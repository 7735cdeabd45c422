"""The forecast stage: fits a model, scores it on held-out periods, and issues forecasts from the newest one."""
