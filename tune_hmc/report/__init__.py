"""From run folders and score files to tables, tests of significance, figures and one page."""
