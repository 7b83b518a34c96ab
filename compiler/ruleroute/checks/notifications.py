"""Posts a run's failures to their owners' webhooks. Nothing here can fail the run, or hold it up for long."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import replace
from threading import Thread
from urllib.parse import urlsplit

from ruleroute.diagnostics import Diagnostic
from ruleroute.model.results import Run, TableResult
from ruleroute.output.messages import plain_message, slack_message
from ruleroute.output.run_format import failures_by_owner

# Seconds, for all owners together.
PATIENCE = 5.0

_FOR_SLACK = "slack+"


def notified(run: Run, webhooks: Mapping[str, str], *, samples: bool) -> Run:
    """`webhooks` has URLs by owner, and under "*" one for all others. Values that nobody has classified may be PII."""
    urls = {_plain(owner): url.strip() for owner, url in webhooks.items() if url.strip()}
    troubles: dict[str | None, str | None] = {}
    posts = []
    for owner, tables in failures_by_owner(run).items():
        if not (url := urls.get(_plain(owner or "*"), urls.get("*"))):
            troubles[owner] = f"RULEROUTE_WEBHOOK{f'_{_plain(owner)}' if owner else ''} is not set"
            continue
        troubles[owner] = f"the webhook did not answer within {PATIENCE:g} s"
        is_slack = url.startswith((_FOR_SLACK, "https://hooks.slack.com/services/"))
        body = (slack_message if is_slack else plain_message)(
            run, owner, tables if samples else [*map(_without_samples, tables)]
        )

        def post(owner: str | None = owner, url: str = url, body: object = body) -> None:
            troubles[owner] = _post(url.removeprefix(_FOR_SLACK), body)

        # A socket's timeout does not cover looking a name up, nor a server that answers a byte at a time.
        posts.append(Thread(target=post, daemon=True))
        posts[-1].start()
    deadline = time.monotonic() + PATIENCE
    for thread in posts:
        thread.join(max(deadline - time.monotonic(), 0))
    outcomes = dict(troubles)
    warnings = (
        Diagnostic(
            f"{owner or 'whoever owns the tables without an `owner`'} was not notified: {trouble}", is_error=False
        )
        for owner, trouble in outcomes.items()
        if trouble
    )
    told = tuple(owner or "*" for owner, trouble in outcomes.items() if not trouble)
    return replace(run, notified=told, warnings=(*run.warnings, *map(str, warnings)))


def _without_samples(table: TableResult) -> TableResult:
    """What a rule on the batch has seen is a count, and stays."""
    return replace(table, rules=tuple(rule if rule.detail else replace(rule, examples=()) for rule in table.rules))


def _plain(owner: str) -> str:
    """As in the name of an environment variable."""
    return owner if owner == "*" else re.sub(r"\W+", "_", owner, flags=re.A).upper()


def _post(url: str, body: object) -> str | None:
    """What went wrong. The URL is a secret, so no text that could hold it is passed on."""
    from http.client import HTTPException
    from urllib import error, request

    try:
        if urlsplit(url).scheme not in ("http", "https") or "@" in urlsplit(url).netloc:
            return "the webhook's URL must start with https:// or http://, and hold no user name"
        # Without the handler for redirects: samples of rows go only where the user has said.
        opener = request.OpenerDirector()
        for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler()):
            opener.add_handler(handler)
        headers = {"Content-Type": "application/json", "User-Agent": "ruleroute"}
        with opener.open(request.Request(url, json.dumps(body).encode(), headers), timeout=PATIENCE + 1) as answer:
            return None if 200 <= answer.status < 300 else f"the webhook answered with status {answer.status}"
    except (OSError, HTTPException, ValueError) as failure:
        cause = failure.reason if isinstance(failure, error.URLError) else failure
        return f"the webhook could not be reached ({getattr(cause, 'strerror', None) or type(cause).__name__})"
