"""Gets a SparkSession for an address. One that is there already is used as it is."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pyspark.sql import SparkSession

from ruleroute.diagnostics import RunError, refusal
from ruleroute_spark.errors import ERRORS, doing
from ruleroute_spark.requirements import require_java

_QUIET = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false"}
# Spark's own defaults would listen on the network, with no password.
_ONLY_HERE = {"spark.driver.bindAddress": "127.0.0.1", "spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
# Each table that is broadcast takes a whole page, and the driver has only 1 GB unless it is given more.
_SMALL_PAGES = {"spark.buffer.pageSize": "4m"}
# Spark makes it when its catalog is first read, and leaves it empty.
_WAREHOUSE = Path("spark-warehouse")
_SIZE = re.compile(r"(\d+) ?([mgt])(?:i?b)?", re.I)


def setting(spark: SparkSession, name: str, default: str) -> str:
    """A platform may keep some settings to itself."""
    with suppress(*ERRORS):
        return str(spark.conf.get(name, None) or default)
    return default


@contextmanager
def connected(url: str, memory_limit: str | None) -> Iterator[SparkSession]:
    is_remote = url.startswith("sc://")
    running = None if is_remote else SparkSession.getActiveSession()
    if memory_limit and (is_remote or running):
        raise refusal("Spark is running already, and has its memory", remedy="Leave out --memory-limit.")
    if running:
        if (master := setting(running, "spark.master", "Spark Connect")) != url:
            said = f"this process has a Spark session on {master}, and there can be no second"
            raise refusal(said, remedy="Give that as `db`, or stop it first.")
        yield running
        return
    had_warehouse = _WAREHOUSE.exists()
    with doing("connect to Spark"), warnings.catch_warnings(action="ignore", category=FutureWarning):
        spark = _remote(url) if is_remote else _started(url, memory_limit)
    try:
        yield spark
    finally:
        with suppress(*ERRORS):
            spark.stop()
        if not had_warehouse:
            with suppress(OSError):
                _WAREHOUSE.rmdir()


def _started(url: str, memory_limit: str | None) -> SparkSession:
    settings = _QUIET | (_ONLY_HERE | _SMALL_PAGES if url.startswith("local") else {})
    if memory_limit:
        if not (size := _SIZE.fullmatch(memory_limit)):
            raise refusal(f"{memory_limit!r} cannot be the --memory-limit", remedy="Write a size such as 900MB or 4GB.")
        settings["spark.driver.memory"] = size[1] + size[2].lower()
    require_java()
    return SparkSession.builder.master(url).appName("ruleroute").config(map=dict(settings)).getOrCreate()


def _remote(url: str) -> SparkSession:
    try:
        from pyspark.sql.connect.client.retries import DefaultPolicy
        from pyspark.sql.connect.session import SparkSession as RemoteSession
    except ImportError as error:
        raise refusal(f"Spark Connect cannot be used: {error}", remedy="Run: pip install 'ruleroute[spark]'") from None
    try:
        spark = RemoteSession.builder.remote(url).create()
    except (ValueError, *ERRORS):  # the URL is not repeated, since it may hold a token
        raise refusal("the URL is not one of Spark Connect", remedy="Write sc://host:15002/;token=...") from None
    # Left to itself, the client would try a wrong address for ten minutes.
    usual = spark.client.get_retry_policies()
    spark.client.set_retry_policies([DefaultPolicy(max_retries=2)])
    try:
        version = spark.version
    except BaseException:
        spark.client.close()
        raise
    spark.client.set_retry_policies(usual)
    if int(version.partition(".")[0]) < 4:
        spark.stop()
        raise RunError(f"could not connect to Spark: it is of version {version}, and ruleroute needs 4")
    return spark
