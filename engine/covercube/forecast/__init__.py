"""The forecast stage."""
