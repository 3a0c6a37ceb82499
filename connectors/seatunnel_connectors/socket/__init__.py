"""The Socket source and sink. Both are TCP clients."""
