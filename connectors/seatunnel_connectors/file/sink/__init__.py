"""The file sink: it stages files out of sight, and publishes them at the commit."""
