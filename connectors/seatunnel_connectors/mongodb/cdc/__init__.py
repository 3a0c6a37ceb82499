"""The MongoDB-CDC source."""
