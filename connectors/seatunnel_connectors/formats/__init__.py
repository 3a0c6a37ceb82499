"""Data formats, shared by the connectors."""
