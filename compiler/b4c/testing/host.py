"""`python -m b4c.testing.host BUNDLE HOME DESCRIPTOR`: the process of a `SubprocessApp`."""

import atexit
import os
import socket
import sys
import threading
from pathlib import Path

from starlette.types import ASGIApp, Receive, Scope, Send

from b4c.dev.host import leave_with_parent
from b4c.dev.private import SECRET_VARIABLE, ActingAs
from b4run.boot import loading

from .models import Models, load_fixtures, prepare


class _Scripted:
    def __init__(self, app: ASGIApp, fixtures: Path) -> None:
        self._app, self._fixtures = app, fixtures

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with Models(load_fixtures(self._fixtures)).active():  # read again, because the test may add to them
            await self._app(scope, receive, send)


def main() -> None:
    bundle, home, listener = sys.argv[1], Path(sys.argv[2]), socket.socket(fileno=int(sys.argv[3]))
    listener.set_inheritable(False)
    threading.Thread(target=leave_with_parent, daemon=True).start()
    secret = os.environ.pop(SECRET_VARIABLE)  # what the app starts does not inherit it
    sys.path.insert(0, bundle)
    with loading(f"{bundle}/server.py"):
        from b4run.http import create_app
        from b4run.http.hosting.serve import serve_on

        from .isolation import IsolatedRunner
        from .loading import import_spec

        atexit.register(prepare("replay"))  # it lasts only while its undo is held
        spec = import_spec()
        app = create_app(spec, runner=IsolatedRunner(spec, home))
    app.add_middleware(_Scripted, home / "fixtures.json")
    app.add_middleware(ActingAs, secret, spec.config.auth is not None)
    serve_on(listener, app)


if __name__ == "__main__":
    main()
