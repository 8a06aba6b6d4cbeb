"""What a fit found, and how a run folder holds it."""
