"""The rules over `Config(webhooks=...)`, and which URLs lie under a prefix.

No message quotes a URL or a secret, since a URL can hold a token too.
"""

import base64
import re
from collections.abc import Iterator, Mapping
from urllib.parse import SplitResult, unquote, urlsplit

from .hints import suggest
from .shapes import UNKNOWN, Fault, Path, list_of, one_of

EVENTS = {"ok": "run.succeeded", "failed": "run.failed", "paused": "run.paused"}  # by the run's outcome
MAX_URL_CHARACTERS = 2048
_KEYS = ("url", "url_prefix", "secret", "events")
_PORTS = {"http": 80, "https": 443}
_SHORTEST_SECRET = 16  # bytes
_MAKE_SECRET = "Make one with `echo whsec_$(openssl rand -base64 32)`, and read it from the environment."


def parse_url(url: object) -> SplitResult | None:
    """None for anything but a plain HTTP URL, which every parser reads in the same way."""
    if not isinstance(url, str) or len(url) > MAX_URL_CHARACTERS or not re.fullmatch(r"[!-~]+", url):
        return None
    try:
        parts = urlsplit(url)
        is_plain = parts.scheme in _PORTS and parts.port != 0 and not {"\\", "#"} & set(url)
    except ValueError:
        return None
    return parts if is_plain and re.fullmatch(r"[\w.:-]+", parts.hostname or "") else None


def is_under(url: str, prefix: str) -> bool:
    """The same scheme, host and port, and a path that goes on from the prefix's whole segments."""
    given, allowed = parse_url(url), parse_url(prefix)
    if not (given and allowed and _is_direct(given)) or _origin(given) != _origin(allowed):
        return False
    return f"{given.path}/".startswith(allowed.path.removesuffix("/") + "/")


def _origin(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, url.port or _PORTS[url.scheme]


def _is_direct(url: SplitResult) -> bool:
    """It has no user name, and nothing that a server could take for a step up, however it decodes it."""
    path = unquote(url.path)
    return "@" not in url.netloc and not re.search(r"[%\\;?#\x00-\x20\ufffd]|/\.+(/|$)", path)


def webhook_faults(value: object, path: Path) -> Iterator[Fault]:
    if not isinstance(value, list | tuple):
        if value is not UNKNOWN:
            yield path, "`webhooks` must be a list", 'Write `[{"url": ..., "secret": ...}]`.'
        return
    seen = []
    for number, entry in enumerate(value, 1):
        if isinstance(entry, Mapping):
            yield from ((path, f"webhook {number} {why}", hint) for why, hint in _entry_faults(entry))
            address = entry.get("url"), entry.get("url_prefix")
            if address in seen and UNKNOWN not in address:
                yield path, f"webhook {number} repeats an earlier one's URL", "List all of its events in one."
            seen.append(address)
            yield from list_of(one_of(*EVENTS.values()))(entry.get("events", ()), (*path, "events"))
        elif entry is not UNKNOWN:
            yield path, f"webhook {number} is not a dict", 'Write `{"url": ..., "secret": ...}`.'


def _entry_faults(entry: Mapping[object, object]) -> Iterator[tuple[str, str]]:
    for key in entry:
        if key not in _KEYS:
            yield f"has no option `{key}`", suggest(str(key), _KEYS)
    if ("url" in entry) == ("url_prefix" in entry):
        yield "needs either a `url` or a `url_prefix`", "A `url_prefix` allows the URLs that clients name."
    for key in ("url", "url_prefix"):
        if (given := entry.get(key, UNKNOWN)) is UNKNOWN:
            continue
        if not (url := parse_url(given)):
            yield f"has a `{key}` that is not an HTTP URL", "Give a whole URL in ASCII, with no `#` or space."
        elif key == "url_prefix" and (url.query or not _is_direct(url)):
            yield "has a `url_prefix` with a query, a user name or `..`", "Give only a host and a path."
    if "url_prefix" in entry and "events" in entry:
        yield "has `events` beside a `url_prefix`", "A client's webhook is called however its run ends."
    elif entry.get("events") in ([], ()):
        yield "has no `events`", "Leave the key out to get them all."
    if (secret := entry.get("secret")) is not UNKNOWN and not _is_secret(secret):
        yield f"needs a `secret` of at least {_SHORTEST_SECRET} bytes, in base64", _MAKE_SECRET


def _is_secret(secret: object) -> bool:
    found = re.fullmatch(r"(?:whsec_)?([A-Za-z0-9+/]+)=*", secret) if isinstance(secret, str) else None
    try:
        return found is not None and len(base64.b64decode(found[1] + "==")) >= _SHORTEST_SECRET
    except ValueError:
        return False
