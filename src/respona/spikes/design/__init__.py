"""What a fit will use of a recording: its timeline, and the terms of the log rate."""
