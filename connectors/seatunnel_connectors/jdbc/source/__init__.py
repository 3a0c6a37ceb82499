"""The Jdbc source: it plans reads from the options, cuts them into splits, and keeps cursors."""
