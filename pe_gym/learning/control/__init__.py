"""Tabular control: the learners of Sutton and Barto, run on a model."""
