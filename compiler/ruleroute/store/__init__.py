"""The schema in which runs, results and findings are kept, on any engine. docs/findings.md specifies it."""
