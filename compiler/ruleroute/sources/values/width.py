"""Full-width digits and marks, as East Asian keyboards type them."""

import re

# NFKC would do this too, but it also makes 102 of 10².
_NARROW = {0x3000: 0x20} | {code + 0xFEE0: code for code in range(0x21, 0x7F)}


def narrowed(value: str) -> str:
    """A text without a digit is no date or number, and stays as it is."""
    if value.isascii() or not re.search(r"\d", value):
        return value
    return value.translate(_NARROW)
