"""From a design to each unit's estimates."""
