"""SeaTunnel's job files in SQL."""
