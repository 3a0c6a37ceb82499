"""What a plan must satisfy as a whole."""
