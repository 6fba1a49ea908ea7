"""What follows a search while it runs. A watcher can neither slow nor stop it."""
