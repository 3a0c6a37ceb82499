"""The message queues other than Kafka. Each adds its own client to the one source and the one sink here."""
