"""A subtask: one reader, with the transforms and the writers that its rows go through."""
