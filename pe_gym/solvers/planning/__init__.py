"""Optimal policies: the fast planner, the choice among ties, and the proof."""
