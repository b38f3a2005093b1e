"""Keeps the machine's other users out of the inspector, which holds the app's key and passes its gates.

Linux tells who opened a loopback connection, so no login is needed. A cookie would not serve as one: a
browser sends it to every port of the host, whoever listens there.
"""

import asyncio
import contextlib
import ipaddress
import os
import struct
import sys

from starlette.types import ASGIApp, Receive, Scope, Send

from b4c.dev.refusals import refusal

_Address = tuple[str, int]
_TABLES = {"/proc/net/tcp": "", "/proc/net/tcp6": "::ffff:"}  # with what goes before an IPv4 address there


class OwnUserOnly:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        is_public = scope["path"].startswith("/static/")
        if not (is_public or await asyncio.to_thread(_is_own_user, scope["client"], scope["server"])):
            app = refusal(403, "foreign_user", "The inspector answers only the user who started it.")
        await app(scope, receive, send)


def _is_own_user(client: _Address | None, server: _Address) -> bool:
    # Under WSL the browser runs in Windows, whose sockets Linux does not list.
    if sys.platform != "linux" or "microsoft" in os.uname().release.lower():
        return True
    # The kernel can skip a row while other sockets come and go, so a miss is looked up again.
    for _ in range(3):
        if client and (user := _find_user(client, server)) is not None:
            return user in (os.geteuid(), 0)
    return False


def _find_user(client: _Address, server: _Address) -> int | None:
    for path, prefix in _TABLES.items():
        ends = f" {_as_listed(prefix, client)} {_as_listed(prefix, server)} "
        with contextlib.suppress(FileNotFoundError), open(path) as table:
            for fields in (line.split() for line in table if ends in line):
                user, inode = fields[7], fields[9]
                if inode != "0":  # a socket that its process has closed is listed as root's
                    return int(user)
    return None


def _as_listed(prefix: str, address: _Address) -> str:
    packed = ipaddress.ip_address(prefix + address[0]).packed
    return "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", packed)) + f":{address[1]:04X}"
