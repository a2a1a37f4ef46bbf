"""Policies given as code: functions, neural networks and trained agents."""
