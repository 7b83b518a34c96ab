"""Hypothesis strategies for users' own tests. docs/testing.md describes them."""

try:
    from ruleroute.testing.strategy import rows
except ModuleNotFoundError as error:
    if error.name != "hypothesis":
        raise
    raise ModuleNotFoundError("ruleroute.testing needs Hypothesis: pip install 'ruleroute[testing]'") from None

__all__ = ["rows"]
