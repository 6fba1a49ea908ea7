"""What a search will run, what that will cost, and how much of it a cluster can hold."""
