"""PgBouncer in transaction mode, with one connection to the server, on a socket beside the server's."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest

_PORT = 6432


@contextmanager
def pooler(db):
    """Gives its URL."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program and not os.environ.get("RULEROUTE_EXPECT_POOLER"):
        pytest.skip("pgbouncer is not installed")
    folder = db.server.socket_folder
    settings = folder / "pgbouncer.ini"
    settings.write_text(
        f"[databases]\n{db.name} = host={folder} port=5432 user=postgres\n[pgbouncer]\nauth_type = any\n"
        f"unix_socket_dir = {folder}\nlisten_port = {_PORT}\npool_mode = transaction\ndefault_pool_size = 1\n"
    )
    # It refuses to run as root.
    account = {"user": folder.stat().st_uid, "group": folder.stat().st_gid} if os.getuid() == 0 else {}
    with subprocess.Popen([program, "--quiet", settings], cwd=folder, **account) as process:
        try:
            while not (folder / f".s.PGSQL.{_PORT}").exists():
                assert process.poll() is None
                time.sleep(0.02)
            yield db.url.replace("port=5432", f"port={_PORT}")
        finally:
            process.kill()
