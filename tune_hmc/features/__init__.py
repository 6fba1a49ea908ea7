"""From typed columns to the numbers that a learner reads."""
