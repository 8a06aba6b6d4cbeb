"""Recordings with known truth: trains of pulses, and whole tasks."""
