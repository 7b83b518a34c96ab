"""SQL that every engine shares: the renderer of check plans, and the printer of typed expressions."""
