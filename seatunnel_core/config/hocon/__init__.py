"""HOCON, the syntax of job files."""
