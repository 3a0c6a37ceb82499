"""The file sink: it stages files out of sight, and renames them into place at the commit."""
