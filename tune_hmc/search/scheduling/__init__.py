"""Which job runs next. That follows from the record, the running jobs and the clock."""
