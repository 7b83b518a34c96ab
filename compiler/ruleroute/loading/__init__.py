"""Takes rows from their source through the gate."""
