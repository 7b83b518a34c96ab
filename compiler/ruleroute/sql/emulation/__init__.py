"""What the engines share that judge values as a server would, in types of their own."""
