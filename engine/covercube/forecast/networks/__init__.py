"""The forecast networks. They need only torch, and know nothing of files or recipes."""
