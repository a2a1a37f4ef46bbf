"""Reads an env's exact model from its ``reset()`` and ``step()`` alone."""
