"""Exact answers about a model: evaluation, sweeps, planning and forecasts."""
