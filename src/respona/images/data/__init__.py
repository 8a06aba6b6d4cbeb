"""One scan's arrays, checked, and which of its trials are used for what."""
