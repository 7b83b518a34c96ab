"""What `env.py` may say to the plugin."""

from collections.abc import Sequence
from dataclasses import dataclass

from ruleroute.engine.registry import Server
from ruleroute.rules.file.paths import RuleFiles, as_rules, required_rules
from ruleroute.support.arguments import Paths, SchemaMap, Texts, Vars, as_texts, checked


@dataclass(frozen=True)
class Settings:
    rules: RuleFiles
    db: str | None
    allow_drop: Sequence[str]
    server: Server
    store_schema: str


@checked
def configure(
    *,
    ruleroute_rules: Paths | None = None,
    ruleroute_db: str | None = None,
    ruleroute_allow_drop: Texts = (),
    ruleroute_server_version: int | None = None,
    ruleroute_online: bool | None = None,
    ruleroute_store_schema: str = "ruleroute",
    ruleroute_vars: Vars | None = None,
    ruleroute_schema_map: SchemaMap | None = None,
) -> Settings:
    """Takes ruleroute's arguments of Alembic's `context.configure`."""
    return Settings(
        rules=required_rules(as_rules(ruleroute_rules, ruleroute_vars, ruleroute_schema_map)),
        db=ruleroute_db,
        allow_drop=as_texts(ruleroute_allow_drop),
        server=Server(ruleroute_server_version, bool(ruleroute_online)),
        store_schema=ruleroute_store_schema,
    )
