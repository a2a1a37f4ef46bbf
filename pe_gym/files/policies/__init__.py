"""Policies and Q-tables, as people save them."""
