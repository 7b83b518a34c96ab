"""The steps that change constraints, and how they are run."""
