"""The compiled passes over segments, cells and pairs of events."""
