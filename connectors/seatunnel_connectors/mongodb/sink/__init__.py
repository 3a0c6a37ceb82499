"""The MongoDB sink."""
