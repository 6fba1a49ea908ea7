"""Rows with named columns, from a file or a DataFrame, and what their cells mean as numbers, lists and text."""
