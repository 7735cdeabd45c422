"""The zones stage: each polygon's history, classes and outlook, as tables."""
