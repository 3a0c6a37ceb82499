"""Compares a job's targets with what it would give now, and mends them. See docs/verify.md."""
