"""Reads the rules that a plan starts from: another file or folder, or the same one at a git revision."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from ruleroute.diagnostics import Diagnostics, refusal
from ruleroute.engine.dialect import Dialect
from ruleroute.files import RuleFile, TextFile, decoded, expand
from ruleroute.model.rules import RULE_FILE_SUFFIXES
from ruleroute.rules.file.document import MAX_BYTES
from ruleroute.rules.file.git import git
from ruleroute.rules.file.paths import USUAL_NAMES, RuleFiles, on_disk, rule_files
from ruleroute.rules.file.reader import read_files
from ruleroute.rules.file.rulebook import Rulebook

_GIT = "git:"


def read_older(source: str | Sequence[Path], rules: RuleFiles, engine: Dialect, found: Diagnostics) -> Rulebook:
    """As text, `source` is a path, `git:REV` for `rules` at that revision, or `git:REV:PATH`."""
    return read_files(_files(source, rules, found), engine, found, rules.overrides, with_ddl=False)


def _files(source: str | Sequence[Path], rules: RuleFiles, found: Diagnostics) -> Sequence[RuleFile]:
    if not isinstance(source, str):
        return rule_files(source)
    if not source.startswith(_GIT):
        if not Path(source).exists():
            raise refusal(f"--from names no file: {source}", remedy=f"For a git revision, write --from git:{source}.")
        return expand(Path(source), RULE_FILE_SUFFIXES)
    revision, _, named = source.removeprefix(_GIT).partition(":")
    files: dict[Path, TextFile] = {}
    paths = [Path(named)] if named else on_disk(rules, f"--from {source}")
    for path in paths:
        committed = _committed(path, revision, source)
        if not committed and not named and path.name in USUAL_NAMES:
            (other_name,) = {*USUAL_NAMES} - {path.name}
            committed = _committed(path.with_name(other_name), revision, source)
        if not committed and named:
            raise refusal(f"{revision} has no {named}", remedy="The path is taken from the current folder.")
        if not committed:
            remedy = f"If it had another name then, write --from git:{revision}:PATH."
            found.warn(f"{revision} has no {path}, so every rule counts as new", remedy=remedy)
        files |= committed
    return list(files.values())


def _committed(path: Path, revision: str, source: str) -> dict[Path, TextFile]:
    """The file, or the folder's rule files, as they were then."""
    folder = path.resolve()
    if not path.is_dir():
        folder = next(parent for parent in folder.parents if parent.is_dir())
    commit = (
        _git(folder, source, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
    )
    inner = path.resolve().relative_to(folder).as_posix()
    listed = _git(folder, source, "--literal-pathspecs", "ls-tree", "-rz", "--name-only", commit, "--", inner)
    files = {}
    for name in listed.decode(errors="surrogateescape").split("\0"):
        if name == inner or _is_rule_file(name):
            content = _git(folder, source, "cat-file", "blob", f"{commit}:./{name}")
            files[folder / name] = decoded(f"{revision}:{name}", content, MAX_BYTES)
    return files


def _is_rule_file(name: str) -> bool:
    path = PurePosixPath(name)
    return path.suffix.lower() in RULE_FILE_SUFFIXES and not any(part.startswith(".") for part in path.parts)


def _git(folder: Path, source: str, *arguments: str) -> bytes:
    try:
        done = git(folder, *arguments)
    except OSError as error:
        raise refusal(
            f"--from {source} needs git: {error.strerror}", remedy="Install it, or name a copy of the old file."
        ) from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
        if said.startswith("Needed a single"):
            said = "there is no such revision"
        remedy = (
            "Write a commit, branch or tag, such as git:HEAD or git:origin/main. A shallow clone may have to fetch it."
        )
        raise refusal(f"--from {source}: {said}", remedy=remedy)
    return done.stdout
