"""The exact statistics of real episodes."""
