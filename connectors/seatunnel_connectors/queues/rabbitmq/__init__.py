"""The RabbitMQ source and sink."""
