"""The Jdbc source and sink."""
