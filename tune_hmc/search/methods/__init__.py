"""What a setting tries next. Nothing here knows of Ray or torch."""
