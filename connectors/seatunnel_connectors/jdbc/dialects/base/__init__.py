"""The parts that a dialect is made of, with standard SQL as their defaults."""
