"""Cutting a benchmark out of a large category graph, after Ontologue (Yang et al., NeurIPS 2022)."""
