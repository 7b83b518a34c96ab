"""Which tables of a run have their files, and which files are left over."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from ruleroute.diagnostics import Diagnostics, Place, first_few
from ruleroute.model.names import TableName
from ruleroute.model.rules import TableRules
from ruleroute.sources.files.globs import files_beside, is_there

_NAMED = 10


def undelivered(specs: Iterable[TableRules], found: Diagnostics) -> set[TableName]:
    """The optional tables that have none of their `file`. For any other, that is an error."""
    names = set()
    for spec in specs:
        if not spec.files or any(is_there(pattern, spec.folder) for pattern in spec.files):
            continue
        said = f"{spec.name} has no file: nothing matches {', '.join(map(str, spec.files))}"
        if spec.tenancy == spec.name.schema:
            remedy = "Name the tenant, as in 'tenant_a.*', or give the tenants' tables with --ddl."
            found.error(f"nothing says which tenants {spec.name} has", spec.places["file"], remedy)
        elif spec.optional:
            leave_out(spec.name, spec.places["file"], found)
            names.add(spec.name)
        else:
            remedy = "The path is taken from the rule file's folder. If it need not come, add `optional: true`."
            found.error(said, spec.places["file"], remedy)
    found.raise_errors()
    return names


def leave_out(name: TableName, place: Place, found: Diagnostics) -> None:
    found.warn(f"{name} is optional and has no file, so it is left out", place)


def warn_of_strays(specs: Sequence[TableRules], taken: Collection[Path], found: Diagnostics) -> None:
    """In the folders that a `file` points into. The rule file's own may hold anything."""
    folders = {spec.folder / pattern.parent for spec in specs for pattern in spec.files}
    for folder in sorted(folders - {spec.folder for spec in specs}):
        if strays := [path.name for path in files_beside(folder, taken)]:
            names = first_few(strays, _NAMED)
            found.warn(f"no table's `file` matches these, so they are not read: {names}", Place(str(folder)))
