"""Types, and the conversions between them that lose nothing."""
