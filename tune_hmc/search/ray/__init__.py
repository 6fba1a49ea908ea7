"""Where jobs run. No other package imports Ray."""
