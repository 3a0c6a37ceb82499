"""Where files are kept: the local disk, and servers."""
