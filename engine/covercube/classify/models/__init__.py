"""The classifiers. Each module imports its own library, and is imported only when its model is used."""
