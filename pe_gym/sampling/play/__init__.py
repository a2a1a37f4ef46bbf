"""Episodes, played on an env or drawn from a model."""
