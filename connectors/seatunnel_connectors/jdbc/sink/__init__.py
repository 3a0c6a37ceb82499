"""The Jdbc sink: it stages rows in tables, and applies them in one transaction of the target."""
