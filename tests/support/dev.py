"""`b4c dev` and `b4c inspect` as processes."""

from tests.support.server import Server


class Dev(Server):
    ADDRESS = r"b4c dev: listening at (http://\S+:\d+)\s"

    def __init__(self, app, env=None, arguments=("dev",)):
        super().__init__(app.root, env, ["-m", "b4c", *arguments])
        self.app, self.root = app, app.root

    @property
    def url(self):
        return str(self.http.base_url).rstrip("/")

    def kill(self):
        self.process.terminate()
        self.process.wait()


class Inspector(Dev):
    ADDRESS = r"b4c inspect: inspector at (http://\S+:\d+)\s"

    def __init__(self, app, *options, env=None):
        env = {"B4_DEV_SPARE": "off", **(env or {})}  # few of these tests save, and a spare costs a start
        super().__init__(app, env, ["inspect", "--no-open", *options])
