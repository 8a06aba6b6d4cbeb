"""Each command's Python twin: read, fit, store, report."""
