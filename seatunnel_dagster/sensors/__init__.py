"""The sensors that launch a job. They only save runs: the lease is what keeps two from overlapping."""
