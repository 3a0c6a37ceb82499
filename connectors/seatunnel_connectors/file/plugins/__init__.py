"""The file source and sink on each filesystem but the local one."""
