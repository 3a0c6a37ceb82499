"""The formats of a queue's messages."""
