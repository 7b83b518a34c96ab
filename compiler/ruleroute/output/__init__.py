"""Shows results to people and to programs."""
