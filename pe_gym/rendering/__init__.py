"""Pictures, plots and terminal text. Importing this package loads no drawing library."""
