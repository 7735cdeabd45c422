"""Discovery, credentials, and reading a source onto a tile."""
