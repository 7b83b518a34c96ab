"""The arguments that only a run on a cluster takes."""

from collections.abc import Mapping
from os import fspath

from ruleroute.checks.cluster.outputs import located, require_parquet
from ruleroute.diagnostics import refusal
from ruleroute.engine import registry
from ruleroute.engine.cluster import Cluster, RunsOnClusters
from ruleroute.model.halves import Half
from ruleroute.sources.frames.frame import ClusterFrame, Frame
from ruleroute.support.arguments import Database, StrPath, as_url

_ELSEWHERE = {
    "--scratch": "Leave it out.",
    "--store-db": "Leave it out: a run is stored in its own database, or else beside the rules.",
    "--findings": "Leave it out, and export them with `ruleroute findings -o FILE`.",
}


def is_cluster(url: str) -> bool:
    return isinstance(registry.for_url(url), RunsOnClusters)


def as_cluster(
    place: str | Frame | None,
    scratch: StrPath | None = None,
    store_db: Database | None = None,
    halves: Mapping[Half, StrPath] | None = None,
    findings: StrPath | None = None,
    memory_limit: str | None = None,
) -> Cluster | None:
    """None unless the URL or the frame is a cluster's."""
    if isinstance(place, ClusterFrame):
        if memory_limit:
            raise refusal("the frame's session has its memory already", remedy="Leave out `memory_limit`.")
        engine, url, frame = place.engine, None, place.rows
    elif isinstance(place, str) and is_cluster(place):
        engine, url, frame = registry.for_url(place).name, place, None
    else:
        for (option, remedy), value in zip(_ELSEWHERE.items(), (scratch, store_db, findings), strict=True):
            if value is not None:
                raise refusal(f"{option} is for a run on Spark", remedy=remedy)
        return None
    store = as_url(store_db)
    if store and is_cluster(store):
        raise refusal("--store-db names a cluster, which stores no runs", remedy="Name a database, or leave it out.")
    paths = {half: fspath(path) for half, path in (halves or {}).items()}
    for half, path in paths.items():
        require_parquet(path, f"--{half.name.lower()}")
    if findings is not None:
        findings = fspath(findings)
        require_parquet(findings, "--findings")
    folder = None if scratch is None else located(fspath(scratch))
    return Cluster(engine, url, frame, folder, store, paths, findings, memory_limit)
