"""Exact answers beside sampled ones."""
