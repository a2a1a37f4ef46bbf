"""The textbook's methods in motion: a viewer for a window or a notebook, and animations."""
