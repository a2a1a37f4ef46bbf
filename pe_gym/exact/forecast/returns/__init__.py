"""The whole distribution of an episode's return."""
