"""A load that is killed just after one of its statements."""

import multiprocessing
import os
import re
import signal

import psycopg
import pytest

import ruleroute
from engines import allow_for_babelfish
from ruleroute_sqlserver.connection import Connection


def is_killed(engine, pattern, count, **options):
    """False if the load ends before so many statements have matched. SQL Server's driver does not survive a fork."""
    context = multiprocessing.get_context("fork" if engine.dialect == "postgres" else "spawn")
    process = context.Process(target=_load, args=(pattern, count, bool(engine.lacks), {"db": engine.url, **options}))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return bool(process.exitcode)


def _load(pattern, count, is_babelfish, options):
    matches = []
    if is_babelfish:
        allow_for_babelfish(pytest.MonkeyPatch())

    def dying(execute):
        def run(self, sql, *arguments, **keywords):
            result = execute(self, sql, *arguments, **keywords)
            if re.search(pattern, str(sql), re.S):
                matches.append(sql)
                if len(matches) == count:
                    os.kill(os.getpid(), signal.SIGKILL)
            return result

        return run

    psycopg.Cursor.execute = dying(psycopg.Cursor.execute)
    Connection.execute = dying(Connection.execute)
    ruleroute.load(**options)
