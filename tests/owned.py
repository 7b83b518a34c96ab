"""Four tables of three owners, with a finding of each severity."""

MARKUP = "<!channel> & ]]> 100%\n::error::\x01"


def owned_tables(db, work):
    """Gives a function that checks them. Its keyword arguments are the environment."""
    db.connection.execute("CREATE TABLE a AS SELECT 1 AS id, %s::text AS s", [MARKUP])
    db.run("CREATE TABLE b AS TABLE a; CREATE TABLE c AS TABLE a; CREATE TABLE d AS TABLE a")
    short = {"name": "short", "check": "length(s) < 5"}
    work.tables(
        {
            "a": {
                "owner": "data-eng",
                "key": "id",
                "rules": [short, {"not_null": "id", "tags": "keys"}, {"volume": {}}],
            },
            "b": {"owner": "data-eng", "tags": ["slow"], "rules": [short | {"severity": "W"}]},
            "c": {"owner": "crm", "rules": [short | {"severity": "I"}]},
            "d": {"rules": [{"row_count": {"min": 2}}]},
        }
    )
    return lambda *options, **env: work.cli("check", "--db", db.url, *options, env=env)
