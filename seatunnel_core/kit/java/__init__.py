"""Java's own spellings, which job files use: regular expressions, date patterns, floats and JSON paths."""
