"""The options that decide what a bubblewrap sandbox sees, and as whom it runs."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from ...api.sandbox_provider import WORKSPACE, SandboxPolicy

NOBODY = 65534  # stands in for a server that is root
_SEARCH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
_PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64")
_SYSTEM = (
    *(Path("/", kind) for kind in _PROGRAMS),
    *(
        Path(top, kind)
        for top in ("/usr", "/usr/local")
        for kind in (*_PROGRAMS, "libexec", "include", "share")
    ),
)
_ETC = (
    *("alternatives", "fonts", "ld.so.cache", "localtime", "mime.types", "os-release", "protocols"),
    *("services", "ca-certificates/extracted", "pki/ca-trust/extracted", "pki/tls/certs"),
    *("ssl/cert.pem", "ssl/certs"),
)
_SHARED_MEMORY_MB = 64
# Root owns the system's files, and no process limit binds it, so it gives way to `nobody`, who may be
# unable to reach the data folder. A private mount brings the sandbox's folder within reach.
_STAGE = "/tmp"
_STEP_DOWN = f"""
mount --no-mtab --bind "$1" {_STAGE} && shift &&
exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups "$@"
"""


def program(name: str) -> str:
    path = os.pathsep.join(filter(os.path.isabs, [*os.get_exec_path(), *_SEARCH.split(":")]))
    if found := shutil.which(name, path=path):
        return found
    package = "bubblewrap" if name == "bwrap" else "util-linux"
    raise FileNotFoundError(f"{name} is not installed. Install the {package} package")


def command(folder: Path, policy: SandboxPolicy, status: int, hold: Callable[[bytes], int]) -> list[str]:
    """What goes before a program's arguments. `hold` puts bytes in a descriptor that bwrap inherits."""
    as_root = os.geteuid() == 0
    options = [
        *_namespaces(policy),
        *("--json-status-fd", str(status)),
        *_system(folder),
        *_identity(policy, hold),
        *_scratch(Path(_STAGE) if as_root else folder),
    ]
    packed = b"".join(os.fsencode(option) + b"\0" for option in options)  # `ps` must not show `env`
    if packed.count(b"\0") != len(options):
        raise ValueError("a variable of the sandbox's env has a null byte")
    limits = ["--core=0", f"--nproc={policy.pids_limit}"]
    if policy.memory_mb:
        limits.append(f"--data={policy.memory_mb << 20}")  # Node and Go reserve far more than they use
    start = [program("bwrap"), "--args", str(hold(packed)), "--", program("prlimit"), *limits, "--"]
    if not as_root:
        return start
    script = f"PATH={_SEARCH}{_STEP_DOWN}"
    return [program("unshare"), "--mount", "/bin/sh", "-c", script, "sh", str(folder), *start]


def _namespaces(policy: SandboxPolicy) -> Iterator[str]:
    yield from ("--unshare-user", "--disable-userns", "--unshare-pid", "--unshare-ipc", "--unshare-uts")
    yield from ("--unshare-cgroup-try", "--hostname", "sandbox", "--die-with-parent", "--cap-drop", "ALL")
    if policy.network == "allow":
        yield from ("--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf")
    else:
        yield "--unshare-net"


def _system(folder: Path) -> Iterator[str]:
    shown = []
    for path in _SYSTEM:
        if path.is_symlink():
            yield from ("--symlink", os.readlink(path), str(path))
        elif path.is_dir():
            shown.append(path)
            yield from ("--ro-bind", str(path), str(path))
    for name in _ETC:
        yield from ("--ro-bind-try", f"/etc/{name}", f"/etc/{name}")
    inside = {path for path in _private(folder) if any(top in path.parents for top in shown)}
    for path in inside:
        if path.is_dir() and inside.isdisjoint(path.parents):
            yield from ("--tmpfs", str(path), "--remount-ro", str(path))


def _private(folder: Path) -> Iterator[Path]:
    """The server's own folders, which may have been installed in a system folder."""
    places = [folder.parents[1], os.curdir, os.path.expanduser("~"), os.environ.get("B4_WORKSPACE_DIR")]
    bundle = Path(__file__).parents[3]
    if not bundle.name.endswith("-packages"):
        places.append(bundle)
    if sys.prefix != sys.base_prefix:
        places.append(sys.prefix)
    if script := getattr(sys.modules.get("__main__"), "__file__", None):
        places.append(os.path.dirname(script))
    for place in filter(None, places):
        path = Path(os.path.realpath(str(place)))
        yield path
        yield from (above.parent for above in (path, *path.parents) if above.name == ".b4")  # the app


def _identity(policy: SandboxPolicy, hold: Callable[[bytes], int]) -> Iterator[str]:
    uid, gid = policy.user
    user = "sandbox" if uid else "root"
    yield from ("--uid", str(uid), "--gid", str(gid), "--clearenv")
    files = {
        "passwd": f"{user}:x:{uid}:{gid}::{WORKSPACE}:/bin/sh\n",
        "group": f"{user}:x:{gid}:\n",
        "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    }
    for name, content in files.items():
        yield from ("--ro-bind-data", str(hold(content.encode())), f"/etc/{name}")
    env = {"PATH": _SEARCH, "HOME": WORKSPACE, "LANG": "C.UTF-8", "TERM": "dumb", **policy.env}
    for name, value in env.items():
        yield from ("--setenv", name, value)


def _scratch(folder: Path) -> Iterator[str]:
    yield from ("--proc", "/proc", "--dev", "/dev")
    yield from ("--size", str(_SHARED_MEMORY_MB << 20), "--tmpfs", "/dev/shm", "--remount-ro", "/dev")
    yield from ("--bind", str(folder / "workspace"), WORKSPACE, "--bind", str(folder / "tmp"), "/tmp")
    yield from ("--remount-ro", "/", "--chdir", WORKSPACE)
