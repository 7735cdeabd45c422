"""The three parts of a split, by their codes in labels.zarr."""

PARTS = {0: "train", 1: "test", 2: "validation"}
TRAIN, TEST, VALIDATION = PARTS
