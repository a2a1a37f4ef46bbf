"""Pictures of a map, painted with pygame."""
