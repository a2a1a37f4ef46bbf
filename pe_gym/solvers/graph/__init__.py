"""What can happen at all, whatever the probabilities."""
