"""The window in which sweeps, backups and policy improvement can be tried by hand."""
