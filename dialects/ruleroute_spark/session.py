"""A session on Spark. It changes none of Spark's settings, and leaves no view behind."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta, timezone, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pyspark.sql import DataFrame, SparkSession

from ruleroute.diagnostics import Diagnostic, Place, refusal
from ruleroute.engine.capabilities import ReadsViews
from ruleroute.engine.cluster import Cluster, ScansInPlace
from ruleroute.engine.session import Batch, Result, Session
from ruleroute.model.check_plan import CheckPlan
from ruleroute.model.conditions import all_expressions
from ruleroute.model.expression import Node, Op
from ruleroute.model.feeds import FileFeed, Scanned
from ruleroute.model.mode import Mode
from ruleroute.model.names import TableName
from ruleroute.model.routes import RoutedRule
from ruleroute.model.schema import Schema
from ruleroute_spark.checks.batch import SparkBatch
from ruleroute_spark.checks.evaluation import evaluate
from ruleroute_spark.checks.renderer import SparkGraph
from ruleroute_spark.connection import connected, setting
from ruleroute_spark.errors import OF_SQL, doing
from ruleroute_spark.relations import Relations, read_parquet
from ruleroute_spark.schema.catalog import Catalog
from ruleroute_spark.sources.origins import Origins
from ruleroute_spark.sources.shapes import shapes
from ruleroute_spark.sql.syntax import SparkSyntax


@contextmanager
def join(cluster: Cluster, default_schema: str) -> Iterator["ClusterSession"]:
    with ExitStack() as stack:
        if cluster.url is None:
            spark = cluster.frame.sparkSession
        else:
            spark = stack.enter_context(connected(cluster.url, cluster.memory_limit))
        _require_settings(spark, cluster)
        made = Relations(spark, cluster.scratch)
        stack.callback(made.close)
        yield ClusterSession(made, Origins(made, cluster.frame, bool(cluster.halves)), Catalog(spark, default_schema))


def _is_on(spark: SparkSession, name: str, default: str = "false") -> bool:
    return setting(spark, name, default).strip().lower() == "true"


def _require_settings(spark: SparkSession, cluster: Cluster) -> None:
    if _is_on(spark, "spark.sql.parser.escapedStringLiterals"):
        said = "with spark.sql.parser.escapedStringLiterals, Spark would misread the rules' texts"
        raise refusal(said, remedy="Set it to false for this run.")
    if _is_on(spark, "spark.speculation") and not cluster.scratch:
        said = "with spark.speculation, two executors may each keep other rows for one partition"
        raise refusal(said, remedy="Name a folder for the rows as `scratch`, or with --scratch.")


def _can_raise(node: Node) -> bool:
    return (node.op is Op.CAST and not node.name) or (node.op is Op.OPERATOR and node.text in "+ - * / % //".split())


class ClusterSession(Session, ScansInPlace, ReadsViews):
    title = SparkSyntax.title

    def __init__(self, made: Relations, origins: Origins, catalog: Catalog) -> None:
        self.made = made
        self.spark = made.spark
        self.origins = origins
        self.catalog = catalog

    def read_schema(self, wanted: Callable[[TableName], bool], *, related: bool = False) -> Schema:
        with doing("read the catalog"):
            return self.catalog.read(wanted) if self.origins.split_frame is None else Schema()

    def views(self, among: Collection[TableName]) -> Mapping[TableName, str | None]:
        with doing("read the views"):
            return self.catalog.views(among) if self.origins.split_frame is None else {}

    def verify(self, table: TableName, rules: Sequence[RoutedRule]) -> list[Diagnostic]:
        """A translation means the same in either mode. Spark's own SQL is run as it is."""
        own = [
            routed.rule
            for routed in rules
            for expression in all_expressions(routed.condition, routed.where)
            if expression.dialect in (None, "spark") and any(map(_can_raise, expression.tree.walk()))
        ]
        if not own or _is_on(self.spark, "spark.sql.ansi.enabled", "true"):
            return []
        said = f"ANSI mode is off, so a bad cast, an overflow or a zero divisor may pass the rule {own[0].name}"
        return [
            Diagnostic(said, own[0].place, "Turn it on, or write the rule in the dialect postgres.", is_error=False)
        ]

    def clock(self, fixed: datetime | None) -> datetime:
        with doing("read the time zone"):
            zone = self._zone()
        if fixed is None:
            return datetime.now(zone)
        return fixed.astimezone(zone) if fixed.tzinfo else fixed.replace(tzinfo=zone)

    def _zone(self) -> tzinfo:
        try:
            return ZoneInfo(str(self.spark.conf.get("spark.sql.session.timeZone")))
        except (ZoneInfoNotFoundError, ValueError):  # such as +02:00
            ((offset,),) = self.made.rows("SELECT unix_seconds(TIMESTAMP_LTZ '1970-01-01 00:00:00')")
            return timezone(timedelta(seconds=-offset))

    def run(self, plan: CheckPlan, mode: Mode, judge: Callable[[Batch], Result]) -> Result:
        known = self.catalog.among(plan.schema)
        described = {name: table for name, table in plan.schema.tables.items() if name not in known}
        graph = SparkGraph(plan, SparkSyntax(described, known), self.made, self.catalog.default_schema)
        evaluate(graph, self.origins)
        return judge(SparkBatch(graph, is_stored=mode.records))

    def scan_frame(self, frame: DataFrame, *, is_whole: bool) -> Scanned:
        with doing("read the frame"):
            return self.origins.scan_frame(frame, is_whole=is_whole)

    def scan_parquet(self, paths: Sequence[Path], nulls: Sequence[str], *, is_whole: bool) -> Scanned:
        with doing("read the files"):
            return self.origins.scan_parquet(paths, nulls, is_whole=is_whole)

    def shapes(self, feed: FileFeed, column: str, *, only_numbers: bool) -> Mapping[str, int]:
        with doing(f"read {feed.name}"):
            return shapes(self.made, self.origins.of_feed(feed), column, only_numbers=only_numbers)

    def require_new(self, path: str) -> None:
        with doing(f"look at {path}"):
            try:
                read_parquet(self.spark, path, schema=self.spark.range(0).schema).limit(0).collect()
            except OF_SQL as error:
                if error.getCondition() != "PATH_NOT_FOUND":
                    raise
                return
        raise refusal(
            "this exists, and on Spark nothing is replaced", Place(path), "Remove it, or choose another place."
        )
