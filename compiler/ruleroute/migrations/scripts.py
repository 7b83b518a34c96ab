"""Writes compiled scripts into a folder, and loses nothing that is in it."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ruleroute.diagnostics import Diagnostics, Place, refusal
from ruleroute.files import refuse_special, replace_file
from ruleroute.model.marks import ANY_ROLLOUT
from ruleroute.model.names import digest
from ruleroute.model.steps import RESTORES, Script


def _undoes(script: str, rollout: str) -> bool:
    return rollout != ANY_ROLLOUT and re.search(rf"\b{rollout}\b", script) is not None


def write_scripts(folder: Path, files: Mapping[str, str], applied: Iterable[str], found: Diagnostics) -> None:
    """`applied` are the rollouts of which the database holds marks."""
    for name in files:
        refuse_special(folder / name)
    try:
        before = {name: (folder / name).read_bytes() for name in files if (folder / name).exists()}
    except OSError as error:
        raise refusal(f"cannot write here: {error.strerror}", Place(str(folder)), "Choose another folder.") from None
    for name, content in before.items():
        # Every script's first line starts by saying that ruleroute wrote it.
        if content and not content.startswith(files[name].partition(":")[0].encode()):
            remedy = "Move it away, or choose another folder."
            raise refusal(
                "ruleroute did not write this file, and will not replace it", Place(str(folder / name)), remedy
            )
    old = before.get(Script.ROLLBACK, b"").decode(errors="replace")
    new = files[Script.ROLLBACK]
    # A drop leaves no mark, so there is no telling whether its script has been run.
    restores = f": {RESTORES}" in old and old != new
    if restores or any(_undoes(old, rollout) and not _undoes(new, rollout) for rollout in applied):
        kept = folder / f"rollback-{digest(old, 8)}.sql"
        replace_file(kept, before[Script.ROLLBACK])
        found.warn(f"the scripts that were in this folder may have been run, so their rollback is kept as {kept}")
    for name, text in files.items():
        replace_file(folder / name, text.encode())
