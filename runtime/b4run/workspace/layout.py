"""Where each owner's and each thread's files lie, and which paths a run must never reach."""

import json
import os
import re
import sys
import threading
from typing import NamedTuple

from . import outputs

# Inside the workspace, since a backend may store nothing outside it. No build takes a hidden folder.
PRIVATE = ".b4-private"
# Private wherever they are: another process may have a workspace too. `langgraph dev` stores in the second.
_PRIVATE_FOLDERS = (f"/{PRIVATE}/", "/.langgraph_api/")
_DATA_FILES = re.compile(r"([^/]*\.sqlite[^/]*|workspace\.(json|lock|replaced)|sandboxes|owners|workers)/")
_CHECKOUT = re.compile(r"\d+/workspace(?=/|\Z)")
_PROCESS = re.compile(r"/proc/\d+/")  # its environment has the keys that open every thread
_SYSTEM = re.compile(r"(/private)?/(bin|dev|etc|lib\d*|proc|run|sbin|sys|usr|var/(run|spool))/")


class CallingRun(NamedTuple):
    """The run that uses the workspace."""

    thread_id: str
    cancelled: threading.Event
    owner: str | None = None  # None in an app that has one owner
    thread_created_at: str = ""  # sets it apart from a deleted thread of the same id

    @property
    def is_own_owner(self) -> bool:
        """Whether the thread has no principal and no stamp, in an app that has owners."""
        return (self.owner or "").startswith("thread:")

    @property
    def output_prefix(self) -> str:
        return outputs.prefix(self.thread_id, self.owner, self.thread_created_at)


class Layout:
    """The workspace as one run sees it. Every path is absolute, and every folder resolved.

    Args:
        root: The shared folder.
        data: The server's data folder, if it is on the same disk.
        is_shared: Whether owners write to the shared folder.
        is_sandbox: Whether all that the backend reaches is the thread's own.
    """

    def __init__(
        self,
        root: str,
        caller: CallingRun,
        data: str | None = None,
        *,
        is_shared: bool = False,
        is_sandbox: bool = False,
    ) -> None:
        self.root, self.data = root, data
        self.outputs = os.path.join(root, outputs.FOLDER)
        self.private = os.path.join(root, PRIVATE)
        self.checkouts = os.path.join(self.private, "checkouts")
        self.output_prefix = caller.output_prefix
        self.key = "" if caller.owner is None or is_sandbox else outputs.digest(caller.owner)[:32]
        self.owner_folder = os.path.join(self.private, "owners", self.key) if self.key else None
        self.own = None if is_shared else self.owner_folder  # where writes go, if not to `root`
        self._is_sandbox = is_sandbox
        self._data = data and _folded(data)

    def in_root(self, path: str) -> str:
        """A path in the owner's folder, or in one where their commands run, as a path of the workspace."""
        if self.own and f"{path}/".startswith(f"{self.own}/"):
            return self.root + path.removeprefix(self.own)
        start = f"{self.checkouts}/{self.key}-"
        if path.startswith(start) and (found := _CHECKOUT.match(path, len(start))):
            return self.root + path[found.end() :]
        return path

    def in_own(self, path: str) -> str | None:
        """Where the owner's version of a path would be. None if there is only one version."""
        if not self.own or not f"{path}/".startswith(f"{self.root}/") or self._is_saved_output(path):
            return None
        return self.own + path.removeprefix(self.root)

    def _is_saved_output(self, path: str) -> bool:
        return os.path.dirname(path) == self.outputs and outputs.is_output(path)

    def is_private(self, path: str) -> bool:
        """Whether it is another owner's, another thread's or the server's, so that no rule can allow it."""
        if self._is_sandbox:
            return False
        folded = _folded(path)
        if any(each in folded for each in _PRIVATE_FOLDERS) or (self.key and _PROCESS.match(folded)):
            return True
        if outputs.is_output(path):
            return outputs.prefix_of(path) not in ("", self.output_prefix)
        if not (self._data and folded.startswith(self._data)):
            return False
        root = _folded(self.root)
        is_workspace = folded.startswith(root) and root.startswith(self._data)
        return bool(_DATA_FILES.match(folded, len(self._data)) or (self.key and not is_workspace))

    def needs_rule(self, path: str) -> bool:
        """Whether a path outside the workspace may hold the server's code or secrets, in an app with owners.

        A user answers their own prompts, so only the app's author can open such a path.
        """
        if not self.key:
            return False
        folded = _folded(path)
        # The workspace may itself lie in a hidden folder, which does not count.
        is_hidden = "/." in path.removeprefix(os.path.commonpath([path, self.root]).rstrip("/"))
        programs = [sys.prefix, sys.base_prefix, *filter(os.path.isabs, os.get_exec_path())]
        folders = (_folded(os.path.realpath(each)) for each in (*server_folders(), *programs))
        return is_hidden or bool(_SYSTEM.match(folded)) or folded.startswith(tuple(folders))

    def is_listed(self, path: str) -> bool:
        """An output whose name gives no thread is open to whoever has that name, which cannot be guessed."""
        if outputs.is_output(path) and not self._is_sandbox:
            return outputs.prefix_of(path) == self.output_prefix
        return not self.is_private(path)

    @property
    def removed_file(self) -> str:
        return f"{self.owner_folder}.removed.json"

    def removed(self) -> set[str]:
        """The shared files and folders that the owner's commands have deleted, relative to `root`."""
        try:
            with open(self.removed_file, "rb") as file:
                return set(json.load(file))
        except FileNotFoundError:
            return set()


def server_folders() -> list[str]:
    """The working folder and the bundle, which hold the app's code and its `.env`."""
    bundle = os.path.realpath(__file__).rpartition("/b4run/")[0]
    app = bundle.rpartition("/.b4/")[0]  # if the bundle is still where it was built
    return [each for each in (os.getcwd(), bundle, app) if each and not each.endswith("-packages")]


def _folded(path: str) -> str:
    """Some disks ignore case. The closing slash makes a comparison one of whole names."""
    return os.path.join(path.casefold(), "")
