"""Which job runs next. Nothing here knows of Ray."""
