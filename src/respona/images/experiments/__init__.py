"""Experiments on fitted networks: most exciting inputs, tuning curves and functional types."""
