"""The LocalFile source and sink."""
