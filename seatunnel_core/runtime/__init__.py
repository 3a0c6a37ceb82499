"""The commit protocol and the subtask loop, each written once for every engine."""
