"""Learners from scikit-learn. They err unlike the networks, which is what an ensemble needs."""
