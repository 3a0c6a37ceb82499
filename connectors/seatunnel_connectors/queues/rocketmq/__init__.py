"""The RocketMQ source and sink."""
