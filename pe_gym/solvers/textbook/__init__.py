"""The methods of Sutton and Barto's chapter 4, written to be read."""
