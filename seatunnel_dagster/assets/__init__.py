"""What a job looks like in the asset graph. Nothing here connects or runs."""
