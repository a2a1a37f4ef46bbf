"""Episodes from users' own logs."""

from pe_gym.files.episodes.loading import load_episodes

__all__ = ["load_episodes"]
