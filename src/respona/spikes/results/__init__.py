"""What a fit found: its records, tables and predictions, and how they are stored."""
