"""Models as people hold them: tables, arrays and lists of transitions."""
