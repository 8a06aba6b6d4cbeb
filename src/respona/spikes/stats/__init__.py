"""Intervals, tests, held-out scores, goodness of fit and clusters."""
