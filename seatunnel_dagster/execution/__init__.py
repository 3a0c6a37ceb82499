"""What happens inside an op, while a job runs."""
