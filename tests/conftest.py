import gc
import itertools
import os
import signal
from pathlib import Path

import psycopg
import pytest
from hypothesis import HealthCheck, settings

import golden_wording
from engines import DuckDb, Postgres, sql_server_database
from quick_ways import WAYS, taken_as
from receiver import receiver
from ruleroute.diagnostics import Diagnostics, InputError
from ruleroute_postgres.dialect import Postgres as PostgresDialect
from ruleroute_postgres.server import throwaway_server
from ruleroute_sqlserver.dialect import SqlServer as SqlServerDialect
from sparks import SparkCatalog, local_spark, with_connect
from support import Database, Workspace

_quiet = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=50, **_quiet)
settings.register_profile("thorough", max_examples=2000, **_quiet)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# No test may reach a database that the environment happens to name.
for _name in [name for name in os.environ if name.startswith(("PG", "RULEROUTE_DB", "RULEROUTE_STORE"))]:
    del os.environ[_name]

# A job in the background ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

_numbers = itertools.count()
_used = []


def pytest_addoption(parser):
    parser.addoption("--server-only", action="store_true", help="Keep what PostgreSQL's version can affect.")
    parser.addoption("--spark", action="store_true", help="Run the tests that need Spark, and only those.")
    parser.addoption("--slow", action="store_true", help="Also run the tests that are marked slow.")
    parser.addoption("--taken-as", choices=WAYS, default="plain", help="Lower the thresholds of tests/quick_ways.py.")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--spark"):
        config.hook.pytest_deselected(items=[item for item in items if not _uses_spark(item)])
        items[:] = filter(_uses_spark, items)
    for item in items:
        if _uses_spark(item) and not config.getoption("--spark"):
            item.add_marker(pytest.mark.skip(reason="it needs Spark and Java 17; run python3 dev.py spark"))
        elif config.getoption("--server-only") and (not _uses_server(item) or item.get_closest_marker("any_version")):
            item.add_marker(pytest.mark.skip(reason="--server-only, and PostgreSQL's version does not affect it"))
        elif item.get_closest_marker("slow") and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="it is slow; add --slow"))


def _uses_spark(item):
    return item.get_closest_marker("spark") is not None or "spark" in item.fixturenames


def _uses_server(item):
    # `engine` asks for its database only as it runs, and test_server.py starts servers of its own.
    is_on_postgres = "engine" in item.fixturenames and item.callspec.params["engine"] == "postgres"
    return is_on_postgres or "server" in item.fixturenames or item.path.name == "test_server.py"


def pytest_collection_finish():
    """Each reading of a catalog makes thousands of objects, which would have the collector walk all the tests again."""
    gc.freeze()
    gc.set_threshold(200_000, 20, 100)


def pytest_make_parametrize_id(val, argname):
    """A test's name is the key of its wording, and versions of pytest name a long value differently."""
    if isinstance(val, str | bytes) and len(val) > 100:
        return argname
    return None


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Here a module still has all its tests, whichever of them are chosen."""
    report = yield
    if isinstance(collector, pytest.Module) and report.passed:
        stale = collector.config.stash.setdefault(golden_wording.STALE, [])
        stale += golden_wording.stale_entries(collector, report.result)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Wording is compared last, so that a change in it hides no change in behaviour."""
    result = yield
    if "wording" in item.fixturenames:
        golden_wording.compare(item, item.funcargs["wording"])
    return result


@pytest.fixture(scope="session", autouse=True)
def _way(request):
    with taken_as(request.config.getoption("--taken-as")):
        yield


@pytest.fixture
def wording(tmp_path):
    return golden_wording.Wording(tmp_path)


@pytest.fixture(scope="session")
def server():
    """A missing server is an error, never a skip."""
    with throwaway_server() as started:
        psycopg.connect(started.url("template1")).close()  # so that each copy of it has the cache of its catalog
        yield started


def _database(server, options=""):
    name = f"test_{next(_numbers)}"
    with psycopg.connect(server.url(), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} STRATEGY FILE_COPY {options}")  # the quicker way, without fsync
        with psycopg.connect(server.url(name), autocommit=True) as connection:
            yield Database(server, name, connection)
        # A drop sleeps for 0.1 s if a session is still on its way out. By the next test's end, none is.
        admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
        while _used:
            admin.execute(f"DROP DATABASE IF EXISTS {_used.pop()} WITH (FORCE)")
        _used.append(name)


db = pytest.fixture(_database, name="db")
second_db = pytest.fixture(_database, name="second_db")
module_db = pytest.fixture(_database, name="module_db", scope="module")


@pytest.fixture(scope="module")
def unicode_db(server):
    """With a locale that knows the case of all letters, as the embedded engine assumes."""
    yield from _database(server, "TEMPLATE template0 LOCALE 'C.UTF-8'")


@pytest.fixture
def sql_server():
    with sql_server_database() as database:
        yield database


@pytest.fixture
def duck(tmp_path):
    return DuckDb(tmp_path / "test.duckdb")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    with local_spark(tmp_path_factory.mktemp("spark"), **with_connect()) as session:
        yield session


@pytest.fixture
def connect_url(spark):
    return f"sc://127.0.0.1:{spark.conf.get('spark.connect.grpc.binding.port')}"


@pytest.fixture
def spark_connect(connect_url):
    from pyspark.sql.connect.session import SparkSession

    session = SparkSession.builder.remote(connect_url).create()
    yield session
    session.stop()


@pytest.fixture
def spark_catalog(spark, tmp_path):
    catalog = SparkCatalog(spark, tmp_path / "catalog")
    yield catalog
    catalog.drop()


@pytest.fixture(params=["postgres", "sqlserver"])
def engine(request):
    """An empty database of each engine that has all capabilities. A test may ask for any other."""
    if request.param == "postgres":
        return Postgres(request.getfixturevalue("db"))
    return request.getfixturevalue(
        {"sqlserver": "sql_server", "duckdb": "duck", "spark": "spark_catalog"}[request.param]
    )


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Workspace(tmp_path)


@pytest.fixture
def webhook():
    with receiver() as listening:
        yield listening


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("RULEROUTE_CORPUS"):
        pytest.skip("RULEROUTE_CORPUS does not name the folder of third-party schemas")
    folder = Path(os.environ["RULEROUTE_CORPUS"])
    with pytest.MonkeyPatch.context() as patch:
        for dialect in (PostgresDialect, SqlServerDialect):
            patch.setattr(dialect, "read_ddl", _reading_once(dialect.read_ddl, folder))
        yield folder


def _reading_once(read_ddl, folder):
    """A dozen commands read each of the folder's large files. What they get is frozen, so they can share it."""
    known = {}

    def read(dialect, files, default_schema, found):
        if not all(Path(file.name).is_relative_to(folder) for file in files):
            return read_ddl(dialect, files, default_schema, found)
        if (key := (*files, default_schema)) not in known:
            said = Diagnostics()
            known[key] = read_ddl(dialect, files, default_schema, said), said
        schema, said = known[key]
        found.add(*said.warnings)
        try:
            said.raise_errors()
        except InputError as error:
            found.add(*error.diagnostics)
        return schema

    return read
