"""Spells an observation out: its fields, the rule to paste, and the DDL."""

from dataclasses import dataclass, replace

from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.groups import group_of
from ruleroute.audits.observations import LOW, Observation, route_of
from ruleroute.engine.capabilities import HoldsConstraints
from ruleroute.engine.dialect import Dialect
from ruleroute.model.audit_results import AuditFinding, Fix
from ruleroute.model.codes import Code
from ruleroute.model.conditions import ForeignKey, Predicate
from ruleroute.model.expression import Node, Op
from ruleroute.model.names import TableName
from ruleroute.model.schema import Constraint
from ruleroute.rules.derive.entries import Describer, Entry
from ruleroute.rules.derive.writing import entry_lines


@dataclass(frozen=True)
class FindingWriter:
    audited: AuditedSchema
    # The rule file's dialect.
    written_in: Dialect

    def finding(self, seen: Observation) -> AuditFinding:
        table = self.audited.schema.tables[seen.table]
        condition = seen.constraint.condition
        name = None if seen.code is Code.RULE_WITHOUT_CONSTRAINT else seen.constraint.name
        columns = self.audited.columns(table, seen.constraint)
        finding = AuditFinding(
            code=seen.code.value,
            level=seen.code.level,
            confidence=seen.confidence,
            table=str(seen.table),
            group=group_of(seen, columns),
            columns=columns,
            kind=route_of(seen.constraint).value,
            references=None,
            referenced_columns=(),
            constraint=name,
            rule=seen.rule,
            evidence=seen.evidence,
            minor=bool(seen.caveats) or seen.confidence == LOW,
            caveats=tuple(map(str, seen.caveats)),
            score=seen.score,
            signals=seen.signals,
            fix=self._fix(seen),
            partitions=tuple(map(str, seen.partitions)),
            violations=seen.violations,
            violations_sql=seen.violations_sql,
            examples=tuple(seen.examples),
            file=None,
            line=None,
        )
        if isinstance(condition, ForeignKey):
            finding = replace(finding, references=str(condition.parent), referenced_columns=condition.parent_columns)
        if place := seen.place or table.place:
            finding = replace(finding, file=place.file, line=place.line)
        return finding

    def _fix(self, seen: Observation) -> Fix:
        audited = self.audited
        lines: list[str] = []
        advice = [seen.advice]
        statements = list(seen.statements or ())
        for table, constraint in sorted(seen.rules, key=lambda rule: rule.table != seen.table):
            comments = [] if table == seen.table else [f"under {table}:"]
            lines += entry_lines(replace(self.entry(table, constraint), comments=comments))
            if seen.statements is not None:
                continue
            key = constraint.condition
            if obstacle := HoldsConstraints.of(audited.engine).obstacle(table, key, constraint.where, audited.schema):
                advice.append(f"As things are it can only be checked in the pipeline: {obstacle}.")
                continue
            if isinstance(key, ForeignKey) and (needed := audited.key_needed(key)):
                advice.append(needed)
            statements += audited.adding(table, constraint)
        sql = "\n".join(f"{statement};" for statement in statements)
        return Fix(rule="\n".join(lines) or None, sql=sql or None, advice=" ".join(filter(None, advice)) or None)

    def entry(self, table: TableName, constraint: Constraint) -> Entry:
        audited = self.audited
        test = constraint.condition
        known = audited.schema.tables[table]
        engine = audited.engine
        describer = Describer(audited.schema, engine.language, self.written_in.language)
        entry = describer.constraint(known, constraint)
        settings = entry.settings
        match test:
            case Predicate(expression, False) if constraint.name is None and _is_list(expression.tree):
                column, *values = expression.tree.args
                settings = {"accepted_values": describer.name(column.text), "values": [value.text for value in values]}
            case Predicate(fails_on=True):
                settings = {"fail_when" if key == "check" else key: value for key, value in settings.items()}
        if constraint.where and "where" not in settings:
            settings["where"] = constraint.where.sql
        if self.written_in.name != engine.name:
            texts = {key: text for key, text in settings.items() if key in ("check", "fail_when", "where")}
            settings |= {key: {engine.name: str(text)} for key, text in texts.items()}
        return Entry(settings, entry.conditions, constraint.where)


def _is_list(tree: Node) -> bool:
    """A list that `values` can hold: it takes no empty text, and trims the others."""
    is_plain = all(item.op in (Op.STRING, Op.NUMBER) and item.text == item.text.strip() != "" for item in tree.args[1:])
    return tree.op is Op.IN and tree.args[0].op in (Op.NAME, Op.OWN) and is_plain
