"""Proves things of rules, and tests them: `lint`, `diff` and `test`."""
