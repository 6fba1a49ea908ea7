"""Scores, truth and a taxonomy in; numbers out. On the scores' own device, a chunk of rows at a time."""
