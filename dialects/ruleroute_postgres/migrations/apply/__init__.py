"""Changes a live schema: counts the old rows, moves them aside, and runs the steps."""
