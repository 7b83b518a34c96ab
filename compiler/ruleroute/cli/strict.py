"""A command that drops none of its arguments."""

from collections import Counter

import click

from ruleroute.support.arguments import MAY_BE_BLANK

_CHOICES = (
    "rules",
    "tables",
    "schemas",
    "rule_names",
    "tags",
    "severities",
    "codes",
    "groups",
    "models",
    "file",
    "replay",
    "fixes",
    "row_ids",
    "owners",
    "states",
    "accept",
    "vars",
    "schema_map",
)


class StrictCommand(click.Command):
    """Click keeps only the last of an option's values, and takes an empty path for the current folder."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        values, _, order = self.make_parser(ctx).parse_args(list(args))
        if not ctx.resilient_parsing:
            for parameter, times in Counter(order).items():
                _require_sound(ctx, parameter, values.get(parameter.name or ""), times)
        rest = super().parse_args(ctx, args)
        # To the API an empty list is a choice of nothing.
        ctx.params.update({name: None for name in _CHOICES if ctx.params.get(name) == ()})
        return rest


def _require_sound(ctx: click.Context, parameter: click.Parameter, value: object, times: int) -> None:
    name = "an argument"
    is_switch = False
    if isinstance(parameter, click.Option):
        name = "/".join((*parameter.opts, *parameter.secondary_opts))
        is_switch = parameter.is_flag and not parameter.secondary_opts
    if times > 1 and not (parameter.multiple or is_switch):
        raise click.UsageError(f"{name} takes one value, and is given {times} times. Give it once.", ctx)
    given = value if isinstance(value, list | tuple) else [value]
    if parameter.name not in MAY_BE_BLANK and any(isinstance(text, str) and not text.strip() for text in given):
        raise click.UsageError(f"{name} is empty, as from an unset variable. Give it a value, or leave it out.", ctx)
