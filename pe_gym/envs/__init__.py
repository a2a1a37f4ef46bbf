"""The envs registered under ``pe_gym/``."""
