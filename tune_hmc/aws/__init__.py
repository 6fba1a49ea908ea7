"""Preparing an AWS account for `ray up`, and clearing it again."""
