"""The formats of files, each with a reader and a writer."""
