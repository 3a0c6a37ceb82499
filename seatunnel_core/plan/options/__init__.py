"""The options of the `env` block, and the description of any options class."""
