"""Opening and describing published stores."""
