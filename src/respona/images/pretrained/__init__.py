"""Cores and whole networks that were trained before."""
