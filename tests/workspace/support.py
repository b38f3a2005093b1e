import os
import threading

from b4run.workspace.layout import CallingRun
from b4run.workspace.root import Workspace


def caller(owner=None, thread="t", created_at=""):
    return CallingRun(thread, threading.Event(), owner, created_at)


def workspace(bundled="", backends=None, by=None, **options):
    """`by` is the run that capabilities take to be calling."""
    return Workspace(bundled, backends, lambda: by or caller(), **options)


class DictFiles:
    """The least that the manual asks of a backend. Like a bucket, it holds only the workspace."""

    def __init__(self, files=()):
        self.files = dict(files)

    def key(self, path, ctx):
        key = os.path.relpath(path, ctx.workspace_root)
        assert not key.startswith("..")
        return key

    async def real_path(self, path, ctx):
        return path

    async def read_file(self, path, ctx, *, max_bytes=None):
        return self.files[self.key(path, ctx)]

    async def write_file(self, path, content, ctx):
        self.files[self.key(path, ctx)] = content

    async def list_dir(self, path, ctx):
        start = f"{self.key(path, ctx)}/".removeprefix("./")
        return sorted({key.removeprefix(start).split("/")[0] for key in self.files if key.startswith(start)})
