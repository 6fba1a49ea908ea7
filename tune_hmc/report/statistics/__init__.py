"""What can be concluded from the scores and the trials."""
