"""A predictor in production: its export, which needs no torch, and the HTTP server."""
