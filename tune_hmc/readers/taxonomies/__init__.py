"""Taxonomies from files, a module per format."""
