"""The Assert sink."""
