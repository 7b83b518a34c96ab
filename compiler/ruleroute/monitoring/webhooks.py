"""Posts messages to their owners' webhooks. Nothing here can fail a run, or hold it up for long."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from threading import Thread
from urllib.parse import urlsplit

from ruleroute.output.messages import Message

# Seconds, for all owners together.
TIMEOUT = 5.0

_FOR_SLACK = "slack+"


def post_all(messages: Sequence[Message], webhooks: Mapping[str, str]) -> dict[str | None, str | None]:
    """For each message's owner, what went wrong, if anything."""
    urls = {_plain(owner): url.strip() for owner, url in webhooks.items() if url.strip()}
    problems: dict[str | None, str | None] = {}

    def post(owner: str | None, url: str, body: object) -> None:
        problems[owner] = _post(url.removeprefix(_FOR_SLACK), body)

    threads = []
    for message in messages:
        owner = message.owner
        url = urls.get(_plain(owner or "*"), urls.get("*"))
        if not url:
            problems[owner] = f"{_variable(owner)} is not set"
            continue
        problems[owner] = f"the webhook did not answer within {TIMEOUT:g} s"
        body = message.slack() if url.startswith((_FOR_SLACK, "https://hooks.slack.com/services/")) else message.plain()
        # A socket's timeout does not cover looking a name up, nor a server that answers a byte at a time.
        thread = Thread(target=post, args=(owner, url, body), daemon=True)
        thread.start()
        threads.append(thread)
    deadline = time.monotonic() + TIMEOUT
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return dict(problems)  # a copy, since a late thread may still write


def _variable(owner: str | None) -> str:
    return f"RULEROUTE_WEBHOOK_{_plain(owner)}" if owner else "RULEROUTE_WEBHOOK"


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
        with opener.open(request.Request(url, json.dumps(body).encode(), headers), timeout=TIMEOUT + 1) as answer:
            return None if 200 <= answer.status < 300 else f"the webhook answered with status {answer.status}"
    except (OSError, HTTPException, ValueError) as failure:
        cause = failure.reason if isinstance(failure, error.URLError) else failure
        return f"the webhook could not be reached ({getattr(cause, 'strerror', None) or type(cause).__name__})"
