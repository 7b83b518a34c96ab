"""The rows that a run judges: frames, files and tables."""
