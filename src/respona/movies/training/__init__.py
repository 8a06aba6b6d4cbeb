"""From movies to a fit."""
