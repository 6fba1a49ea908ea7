"""From users' files and the benchmarks' to a dataset: one file per format."""
