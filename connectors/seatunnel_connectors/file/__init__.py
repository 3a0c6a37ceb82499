"""The file source and sink, over a filesystem: the local one, or one of those in `remote`."""
