"""The commit protocol, which runs in one process for the whole job."""
