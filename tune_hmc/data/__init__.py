"""Datasets: their taxonomy, their readers, the benchmark catalogue and the preparation of features."""
