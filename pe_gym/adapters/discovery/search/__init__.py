"""Finds every state that an episode can reach."""
