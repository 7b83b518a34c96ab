"""A line on stderr that says what is being done, only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def status() -> Iterator[Callable[[str], None]]:
    if not sys.stderr.isatty():  # a pipeline is spared the import
        yield lambda line: None
        return
    from rich.console import Console

    from ruleroute.output.terminal import text

    with Console(stderr=True).status("") as spinner:
        yield lambda line: spinner.update(text(line))
