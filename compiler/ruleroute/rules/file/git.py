"""Runs git, and asks it which folder a rule file is in."""

import subprocess
from functools import lru_cache
from pathlib import Path

from ruleroute.model.names import digest


def git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    """Raises OSError where there is no git."""
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)


@lru_cache(maxsize=256)
def folder_label(folder: Path) -> str:
    """Its name, and a hash of where it is: in a repository the same for every clone."""
    place = folder
    if root := next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), None):
        try:
            origin = git(root, "config", "--get", "remote.origin.url").stdout.decode(errors="replace")
        except OSError:
            origin = ""
        name = origin.strip().rstrip("/").removesuffix(".git").replace(":", "/").rpartition("/")[2]
        place = (name or root.name) / folder.relative_to(root)
    return f"{place.name}#{digest(ascii(place.as_posix()), 6)}"
