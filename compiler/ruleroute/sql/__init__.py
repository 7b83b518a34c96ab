"""SQL that every engine shares: the printer of typed expressions, and the renderer of check plans."""
