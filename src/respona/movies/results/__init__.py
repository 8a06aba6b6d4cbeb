"""What a fit found, and how it is scored and stored."""
