"""DataFrames of pandas, Polars and Arrow. None of those is imported unless the user brings one of its frames."""
