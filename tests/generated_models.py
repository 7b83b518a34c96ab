"""Random models over three tables. Every column is text from 0 to 3, so that any two can be joined."""

from dataclasses import dataclass, field
from random import Random

TABLES = {"person": ("id", "country", "mail", "dx"), "visit": ("id", "who", "ward"), "code": ("id", "label")}
PII = ("mail", "dx")
DDL = "".join(f"CREATE TABLE {name} ({' text, '.join(columns)} text);\n" for name, columns in TABLES.items())
DDL += """CREATE TABLE parted (id text, dx text, twice text GENERATED ALWAYS AS (dx || '') STORED)
    PARTITION BY LIST (id);
CREATE TABLE part PARTITION OF parted DEFAULT;
CREATE FUNCTION token(text) RETURNS text LANGUAGE sql AS 'SELECT min(mail) FROM person WHERE id = $1';
"""


def rows(plain, personal):
    """Only the PII comes from `personal`."""
    tables = TABLES | {"parted": ("id", "dx")}
    return "".join(
        f"INSERT INTO {name} ({', '.join(columns)}) VALUES ("
        + ", ".join((personal if c in PII else plain).choice(["'0'", "'1'", "'2'", "'3'", "NULL"]) for c in columns)
        + ");\n"
        for name, columns in tables.items()
        for _ in range(5)
    )


@dataclass
class Models:
    random: Random
    tables: dict = field(default_factory=lambda: TABLES | {"part": ("id", "dx", "twice")})
    aliases: int = 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def source(self, depth):
        """An item of a FROM, and its columns. PII is rare enough for many columns to be cleared."""
        self.aliases += 1
        alias = f"t{self.aliases}"
        if depth and self.random.random() < 0.3:
            return f"({self.query(depth - 1)}) {alias}", [f"{alias}.a", f"{alias}.b"]
        name = self.pick("person", "person", "visit", "code", self.pick(*self.tables), self.pick(*self.tables))
        weighed = (c for c in self.tables[name] for _ in range(1 if c in PII else 2))
        return f"{name} {alias}", [f"{alias}.{column}" for column in weighed]

    def test(self, columns, depth):
        one, other = self.pick(*columns), self.pick(*columns)
        if depth and self.random.random() < 0.4:
            item, inner = self.source(depth - 1)
            value, where = self.pick(*inner), self.test([*inner, one], depth - 1)
            return self.pick(
                f"{one} IN (SELECT {value} FROM {item} WHERE {where})",
                f"{one} > ALL (SELECT {value} FROM {item})",
                f"{self.pick('', 'NOT ')}EXISTS (SELECT FROM {item} WHERE {value} = {one} AND {where})",
            )
        return self.pick(f"{one} = {other}", f"{one} < '2'", f"{one} IS NULL", f"({one} = '1' OR {other} > '1')")

    def value(self, columns, depth, *, windows=True):
        one, other = self.pick(*columns), self.pick(*columns)
        kind = self.pick(*["column"] * 4, "computed", *["window"] * windows, *["subquery"] * 2 * bool(depth))
        if kind == "computed":
            test = self.test(columns, depth)
            choices = (f"coalesce({one}, {other})", f"CASE WHEN {test} THEN '1' ELSE {other} END", f"({test})::int")
            return f"({self.pick(*choices, *choices, f'token({one})', '1', f'nullif({one}, {other})')})::text"
        if kind == "window":
            call = self.pick("rank()", "count(*)", f"min({self.pick(*columns)})")
            return f"({call} OVER ({self.pick('', f'PARTITION BY {one}', f'ORDER BY {one}')}))::text"
        if kind == "subquery":
            item, inner = self.source(depth - 1)
            value, where = self.pick(*inner), f"{self.pick(*inner)} = {one}"
            picked = f"{value} FROM {item} WHERE {where} ORDER BY {self.pick(*inner)}, 1 LIMIT 1"
            counted = f"{self.pick('count(*)', f'max({value})')} FROM {item} WHERE {self.test([*inner, one], 0)}"
            return f"(SELECT {self.pick(picked, counted)})::text"
        return one

    def joined(self, depth):
        items, columns = self.source(depth)
        for _ in range(self.pick(0, 0, 0, 1, 1, 2)):
            item, more = self.source(depth)
            equal, side = f"{self.pick(*columns)} = {self.pick(*more)}", self.pick("", "LEFT", "LEFT", "RIGHT", "FULL")
            if self.random.random() < 0.2:
                self.aliases += 1
                lateral = f"(SELECT {self.pick(*more)} AS a FROM {item} WHERE {equal}) t{self.aliases}"
                items, more = f"{items} {self.pick('', 'LEFT')} JOIN LATERAL {lateral} ON true", [f"t{self.aliases}.a"]
            else:
                items += f" {side} JOIN {item} ON {equal}{self.pick('', f' AND {self.test(columns + more, 0)}')}"
            columns = columns + more
        return items + self.pick("", "", f" WHERE {self.test(columns, depth)}"), columns

    def query(self, depth):
        """It gives a and b. Ties never decide its result."""
        form = self.pick(*["plain"] * 4, "grouped", "cut", "cut", *["set", "cte"] * bool(depth))
        if form == "set":
            operator = self.pick("UNION", "UNION ALL", "UNION ALL", "EXCEPT", "INTERSECT")
            return f"({self.query(depth - 1)}) {operator} ({self.query(depth - 1)})"
        if form == "cte":
            return f"WITH w AS ({self.query(depth - 1)}) SELECT {self.pick('*', 'b AS a, a AS b')} FROM w"
        rest, columns = self.joined(depth)
        one, other = self.pick(*columns), self.pick(*columns)
        if form == "grouped":
            measure = self.pick("count(*)", f"max({other})", f"count(*) FILTER (WHERE {self.test(columns, 0)})")
            having = self.pick("", "", " HAVING count(*) > 1")
            return f"SELECT {one} AS a, ({measure})::text AS b FROM {rest} GROUP BY 1, {self.pick(*columns)}{having}"
        if form == "cut":
            key = self.pick(*columns)
            return self.pick(
                f"SELECT {one} AS a, {other} AS b FROM {rest} ORDER BY {key}, a, b LIMIT 2",
                f"SELECT DISTINCT ON ({key}) {one} AS a, {other} AS b FROM {rest} ORDER BY {key}, 1, 2",
            )
        values = f"{self.value(columns, depth)} AS a, {self.value(columns, depth)} AS b"
        return f"SELECT {self.pick('', '', 'DISTINCT ')}{values} FROM {rest}"

    def written(self, name):
        """A table, and two statements that fill it."""
        keyed = f"(SELECT a, min(b) AS b FROM ({self.query(0)}) q GROUP BY a) s"
        own, both = [f"{name}.a", f"{name}.b"], ["s.a", "s.b", f"{name}.b"]
        value, test = self.value(both, 0, windows=False), self.test(both, 0)
        change = self.pick(
            f"UPDATE {name} SET b = {value} FROM {keyed} WHERE s.a = {name}.a AND {test}",
            f"UPDATE {name} SET (a, b) = (b, {self.value(own, 1, windows=False)})",
            f"MERGE INTO {name} USING {keyed} ON s.a = {name}.a WHEN MATCHED AND {test} THEN "
            f"{self.pick('DELETE', f'UPDATE SET b = {value}')} WHEN NOT MATCHED THEN INSERT VALUES (s.a, '0')",
            f"DELETE FROM {name} WHERE {self.test(own, 1)}",
            f"INSERT INTO {name} (b) SELECT a FROM ({self.query(0)}) q",
        )
        return f"CREATE TABLE {name} (a text, b text);\nINSERT INTO {name} {self.query(0)};\n{change}"

    def script(self, count):
        """The models m0, m1 and so on. Each may read those before it."""
        parts = []
        for name in (f"m{number}" for number in range(count)):
            is_view = self.random.random() < 0.7
            parts.append(f"CREATE VIEW {name} AS {self.query(self.pick(0, 1, 1))}" if is_view else self.written(name))
            self.tables[name] = ("a", "b")
        return "".join(f"{part};\n" for part in parts)
