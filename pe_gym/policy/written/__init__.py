"""Policies and Q-tables as people write them down, in a file or in memory."""
