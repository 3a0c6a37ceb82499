"""The Pulsar source and sink."""
