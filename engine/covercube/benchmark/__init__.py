"""The benchmark stage: how well cover was kept, once the weather and the land are allowed for."""
