"""Values that every stage shares: errors, locations, periods, grids and vectors."""
