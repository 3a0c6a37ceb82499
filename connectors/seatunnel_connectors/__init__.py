"""The built-in connectors. They use nothing that an outside connector cannot."""
