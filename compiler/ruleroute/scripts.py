"""Writes compiled scripts into a folder, and loses nothing that is in it."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from ruleroute.diagnostics import Diagnostics, Place, refusal
from ruleroute.files import replace_file

_ROLLBACK = "rollback.sql"


def write_scripts(folder: Path, files: Mapping[str, str], applied: Iterable[str], found: Diagnostics) -> None:
    """`applied` are the rollouts of which the database holds marks."""
    try:
        before = {name: (folder / name).read_bytes() for name in files if (folder / name).exists()}
    except OSError as error:
        raise refusal(f"cannot write here: {error.strerror}", Place(str(folder)), "Choose another folder.") from None
    for name, old in before.items():
        # Every script's first line starts by saying that ruleroute wrote it.
        if old and not old.startswith(files[name].partition(":")[0].encode()):
            remedy = "Move it away, or choose another folder."
            raise refusal(
                "ruleroute did not write this file, and will not replace it", Place(str(folder / name)), remedy
            )
    for rollout in applied:
        if f" {rollout} ".encode() in before.get(_ROLLBACK, b"") and f" {rollout} " not in files[_ROLLBACK]:
            kept = folder / f"rollback-{rollout}.sql"
            replace_file(kept, before[_ROLLBACK])
            found.warn(f"the scripts that were in this folder have been run, so their rollback is kept as {kept}")
    for name, text in files.items():
        replace_file(folder / name, text.encode())
