"""The job files of SeaTunnel 1.x and 2.1."""
