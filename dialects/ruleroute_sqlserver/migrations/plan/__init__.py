"""The steps that add, rename and drop constraints."""
