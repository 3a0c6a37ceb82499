"""The places that keep files: the local disk, and servers."""
