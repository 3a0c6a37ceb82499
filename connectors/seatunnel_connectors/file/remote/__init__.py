"""Filesystems on servers, each with its source and its sink."""
