"""The statements that take staged rows into their targets, and the order in which they run."""
