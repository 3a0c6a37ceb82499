"""The `jdbc:` URLs of databases that have no dialect of their own, and what stands in for each."""
