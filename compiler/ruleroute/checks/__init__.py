"""A check or a load: its plan, its gate and its run."""
