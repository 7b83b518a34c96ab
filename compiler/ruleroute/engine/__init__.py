"""What the compiler asks of an engine: a small core, optional capabilities, and the registry of engines."""
