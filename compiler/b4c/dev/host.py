"""`python -m b4c.dev.host BUNDLE DESCRIPTOR`: the child, which serves the emitted `server.py`."""

import importlib
import os
import signal
import socket
import sys
import threading

from .private import SECRET_VARIABLE, PrivateApi


def leave_with_parent() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    bundle, listener = sys.argv[1], socket.socket(fileno=int(sys.argv[2]))
    listener.set_inheritable(False)
    threading.Thread(target=leave_with_parent, daemon=True).start()
    secret = os.environ.pop(SECRET_VARIABLE)  # what the app starts does not inherit it
    sys.path.insert(0, bundle)  # before any import of b4run, so that it is the bundle's copy
    app = importlib.import_module("server").app

    from b4run.http.serve import serve_on

    from .local_only import LocalOnly

    app.add_middleware(PrivateApi, app.state.runner, secret)
    app.add_middleware(LocalOnly, app.state.settings.origins)
    serve_on(listener, app)


if __name__ == "__main__":
    main()
