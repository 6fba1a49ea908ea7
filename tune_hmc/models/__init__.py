"""One file per model; `base` has what the trainer asks of them, `registry` their names."""
