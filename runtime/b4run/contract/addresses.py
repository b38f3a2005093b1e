"""The entries of a sandbox's network allowlist."""

import ipaddress
import re

# The last label starts with a letter, so that a mistyped address is not taken for a name.
_HOST_NAME = re.compile(r"(\*\.)?([\w-]+\.)*[a-z][\w-]*\.?", re.ASCII | re.IGNORECASE)


def cidr(entry: str) -> str | None:
    """An address or a range, in canonical form. `10.0.0.1/8` could mean either, so it is neither."""
    try:
        return None if "%" in entry else str(ipaddress.ip_network(entry))
    except ValueError:
        return None


def is_destination(entry: object) -> bool:
    return isinstance(entry, str) and bool(cidr(entry) or _HOST_NAME.fullmatch(entry))
