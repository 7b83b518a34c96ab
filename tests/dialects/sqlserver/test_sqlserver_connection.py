"""What the drivers raise, in the forms that their sources give it, and how that is taken."""

from types import SimpleNamespace

import pytest

from ruleroute.diagnostics import discreet
from ruleroute_sqlserver import connection
from ruleroute_sqlserver.connection import Connection
from ruleroute_sqlserver.errors import ServerError

LABELS = "[Microsoft][ODBC Driver 18 for SQL Server][SQL Server]"


class DriverError(Exception):
    pass


def of_pyodbc(number, words, then):
    return DriverError(
        "23000", f"[23000] {LABELS}{words} ({number}) (SQLExecDirectW); [23000] {LABELS}See above ({then})"
    )


def of_mssql_python(number, words, then):
    error = DriverError(f"Driver Error: Integrity constraint violation; DDBC Error: [Microsoft][SQL Server]{words}")
    error.native_error = number
    return error


def raised(error):
    def execute(sql):
        if sql != "SELECT 1":
            raise error
        return cursor

    cursor = SimpleNamespace(execute=execute, close=list, fetchall=list)
    module = SimpleNamespace(Error=DriverError, DataError=())
    with pytest.raises(ServerError) as caught:
        Connection(SimpleNamespace(cursor=lambda: cursor), module).execute("anything")
    return caught.value


@pytest.fixture
def with_pii():
    token = discreet.set(True)
    yield
    discreet.reset(token)


@pytest.mark.parametrize("driver", [of_pyodbc, of_mssql_python])
def test_the_number_and_the_words_are_those_of_the_first_error(driver):
    error = raised(driver(1505, "The duplicate key value is (7).", then=1750))
    assert (error.number, str(error)) == (1505, "The duplicate key value is (7).")


@pytest.mark.parametrize(("number", "shown"), [(1505, False), (50000, False), (6522, False), (207, True), (229, True)])
def test_with_pii_only_errors_that_quote_no_row_keep_their_words(with_pii, number, shown):
    assert ("'mail'" in str(raised(of_pyodbc(number, "About 'mail'.", then=3609)))) == shown


def test_a_login_waits_for_a_paused_database_and_for_nothing_else(monkeypatch):
    answers = [40613, 40613, None, 18456, None]
    timeouts = []

    def connect(text, timeout, autocommit):
        timeouts.append(timeout)
        if number := answers.pop(0):
            raise of_mssql_python(number, "No.", then=None)
        return "connected"

    monkeypatch.setattr("time.sleep", lambda seconds: None)
    driver = SimpleNamespace(connect=connect, Error=DriverError)
    assert connection._log_in(driver, ["Server=example.database.windows.net"], {}) == "connected"
    with pytest.raises(DriverError):
        connection._log_in(driver, ["Server=localhost"], {})
    assert timeouts == [120, 120, 120, 15]


def test_pyodbc_sends_long_text_as_nvarchar():
    sizes = []
    cursor = SimpleNamespace(
        setinputsizes=sizes.extend, execute=lambda *_: None, description=None, nextset=bool, close=list
    )
    driver = SimpleNamespace(__name__="pyodbc", Error=DriverError)
    Connection(SimpleNamespace(cursor=lambda: cursor), driver).execute("SELECT ?", "x" * 2001)
    assert sizes == [(-9, 0, 0)]
