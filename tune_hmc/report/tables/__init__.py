"""The report's tables, and their spelling in CSV, Markdown and LaTeX."""
