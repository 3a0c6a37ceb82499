"""Zeta's functions. Importing a module adds its own to the registry."""
