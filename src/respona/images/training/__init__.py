"""From scans to fitted networks. A recipe is a model with the way to train it."""
