"""The ops, jobs and sensors that run a job."""
