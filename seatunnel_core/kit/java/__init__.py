"""Java's own spellings, which job files use: regular expressions, floats and JSON paths."""
