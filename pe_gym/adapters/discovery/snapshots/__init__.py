"""Saves and restores what an env holds."""
