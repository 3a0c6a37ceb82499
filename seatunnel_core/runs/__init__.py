"""Drives a planned job through its epochs."""
