"""Where each kind of file keeps a row's labels."""
