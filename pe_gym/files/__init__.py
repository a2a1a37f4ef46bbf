"""Policy, map, model and result files."""
