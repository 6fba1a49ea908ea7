"""A copy of a run in S3, GCS or a folder, laid out as the run folder is."""
