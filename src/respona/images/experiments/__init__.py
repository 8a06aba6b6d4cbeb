"""Experiments on fitted networks, such as the search for most exciting inputs."""
