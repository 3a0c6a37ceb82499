"""Job file text to a plain job description."""
