"""The change stage."""
