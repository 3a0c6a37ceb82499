"""The Redis source and sink."""
