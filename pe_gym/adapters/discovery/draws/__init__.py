"""Turns an env's random draws into a list of outcomes with their chances."""
