"""Takes a connection from the user's SQLAlchemy Engine."""

from typing import Any

from ruleroute.diagnostics import RunError
from ruleroute.support.arguments import Engine


def detached_connection(engine: Engine) -> Any:
    """The driver's own. It never goes back into the pool, since a run changes its settings."""
    try:
        pooled = engine.raw_connection()
    except Exception as error:  # each driver has its own kinds
        said = str(error).strip().split("\n")[0]
        if engine.url.password:
            said = said.replace(engine.url.password, "...")
        raise RunError(f"could not connect to the database: {said}") from None
    own = pooled.driver_connection
    pooled.detach()
    return own
