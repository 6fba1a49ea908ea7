"""What every package needs: errors, files, wording, and the care of a process."""
