"""What connectors share beyond the API. It is provisional: see docs/kit.md."""
