"""What a subtask needs to run in another process."""
