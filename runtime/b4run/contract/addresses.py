"""Network addresses: the entries of a sandbox's allowlist, and which requests come from this machine."""

import ipaddress
import re
from collections.abc import Mapping

# The last label starts with a letter, so that a mistyped address is not taken for a name.
_HOST_NAME = re.compile(r"(\*\.)?([\w-]+\.)*[a-z][\w-]*\.?", re.ASCII | re.IGNORECASE)

_HOST = re.compile(r"(?:\[(?P<address>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")


def cidr(entry: str) -> str | None:
    """An address or a range, in canonical form. `10.0.0.1/8` could mean either, so it is neither."""
    try:
        return None if "%" in entry else str(ipaddress.ip_network(entry))
    except ValueError:
        return None


def is_destination(entry: object) -> bool:
    return isinstance(entry, str) and bool(cidr(entry) or _HOST_NAME.fullmatch(entry))


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def foreign_header(headers: Mapping[str, str], listed: list[str]) -> str | None:
    """The header that shows a request to be from elsewhere. `listed` are the origins that CORS allows."""
    host = headers.get("host", "")
    if not ((parts := _HOST.fullmatch(host)) and is_loopback(parts["address"] or parts["name"])):
        return "host"
    own = f"http://{host}".lower()
    return None if "*" in listed or headers.get("origin", own).lower() in (own, *listed) else "origin"
