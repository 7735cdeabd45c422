"""The cube stage: sources to layers on one grid, period by period."""
