"""Checked movies: their frames, times, repeats and tiers."""
