"""The Http source and sink."""
