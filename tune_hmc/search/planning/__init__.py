"""What a search will run, and what that will cost."""
