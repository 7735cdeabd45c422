"""The report stage: the results as a web page, and a file of its own for each property."""
