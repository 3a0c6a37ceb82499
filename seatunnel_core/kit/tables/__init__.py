"""The table as a unit of its own: its position, its options and its mode. See docs/mirrors.md."""
