"""`b4c dev` as a process."""

from tests.support.server import Server


class Dev(Server):
    ADDRESS = r"b4c dev: listening at (http://\S+:\d+)\s"

    def __init__(self, app, env=None):
        super().__init__(app.root, env, ["-m", "b4c", "dev"])

    def kill(self):
        self.process.terminate()
        self.process.wait()
