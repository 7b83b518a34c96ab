"""Applies the statements that change how a key's index is stored, so that a rollback can bring that back."""

from dataclasses import replace
from typing import Any

from pglast.enums import AlterTableType as Alter

from ruleroute.model.schema import Constraint
from ruleroute.rules.draft import DraftTable
from ruleroute_postgres.schema.constraints import storage_options
from ruleroute_postgres.schema.state import State


def change_storage(table: DraftTable, key: Constraint, **changes: Any) -> None:
    table.swap(key, replace(key, storage=replace(key.storage, **changes)))


def cluster_on(table: DraftTable, name: str | None) -> None:
    for key in [c for c in table.constraints if c.storage.clustered or (name and c.name == name)]:
        change_storage(table, key, clustered=key.name == name)


def alter_index(state: State, node: Any) -> None:
    for command in node.cmds:
        if not (found := state.index_named([node.relation.schemaname, node.relation.relname])):
            return
        table, key = found
        if command.subtype == Alter.AT_SetTableSpace:
            change_storage(table, key, tablespace=command.name)
        elif command.subtype in (Alter.AT_SetRelOptions, Alter.AT_ResetRelOptions):
            named = dict(storage_options(command.def_))
            kept = {name: value for name, value in key.storage.options if name not in named}
            options = kept | named if command.subtype == Alter.AT_SetRelOptions else kept
            change_storage(table, key, options=tuple(options.items()))
