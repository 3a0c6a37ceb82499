"""Guesses the header, the types and the spellings of a file that has no schema."""
