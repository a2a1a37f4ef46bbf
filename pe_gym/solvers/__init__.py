"""Arrays in, arrays out: the numerical methods and their error bounds."""
