"""Imports libraries once, then forks a process for each request. `forks.py` starts it and is its client.

Usage: python -P fork_server.py SOCKET_FD RUNTIME_FOLDER COVERAGE_FILE MODULE...
"""

import atexit
import contextlib
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys
import threading
import types
from importlib.machinery import SourceFileLoader
from pathlib import Path

import coverage


def precompile(folder):
    """Every bundle has its own copy of the runtime. Files with the same bytes get the same code."""
    sources = (path.read_bytes() for path in Path(folder).rglob("*.py"))
    ready = {source: compile(source, "", "exec", dont_inherit=True) for source in sources}
    afresh = SourceFileLoader.source_to_code

    def source_to_code(self, data, path, **options):
        if isinstance(data, bytes) and data in ready:
            return moved(ready[data], path)
        return afresh(self, data, path, **options)

    SourceFileLoader.source_to_code = source_to_code


def moved(code, path):
    inner = (moved(each, path) if isinstance(each, types.CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=path, co_consts=tuple(inner))


def serve(requests):
    """Returns only in a new process, with its request. Its parent reports its id, and then its status."""
    while True:
        message, descriptors, *_ = socket.recv_fds(requests, 1 << 20, 4)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if not message:
            os._exit(0)
        report, *streams = descriptors
        if os.fork() == 0:
            requests.close()
            if pid := os.fork():
                try:
                    os.write(report, b"%d\n" % pid)
                    os.write(report, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                finally:
                    os._exit(0)
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
            for each in descriptors:
                os.close(each)
            return json.loads(message)
        for each in descriptors:
            os.close(each)


def run(arguments, cwd, env):
    """As `python *arguments` would: a script, or `-c` and its code."""
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    if arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        sys.path.insert(0, "")
        exec(arguments[1], {"__name__": "__main__"})
    else:
        script = os.path.abspath(arguments[0])
        sys.argv = arguments
        sys.path.insert(0, os.path.dirname(script))
        runpy.run_path(script, run_name="__main__")


def measure(data_file):
    """pytest-cov adds up the files that begin with this name. A test kills a server with SIGUSR2."""
    packages = ["*/b4c/*", "*/b4c_targets/*", "*/b4run/*"]
    measured = coverage.Coverage(data_file, data_suffix=True, config_file=False, include=packages)
    measured.set_option("run:disable_warnings", ["no-data-collected"])

    def save_and_die(*_):
        measured.save()
        os.kill(os.getpid(), signal.SIGKILL)

    signal.signal(signal.SIGUSR2, save_and_die)
    atexit.register(measured.save)
    measured.start()


def main(descriptor, runtime, coverage_file, *modules):
    gc.disable()
    for name in modules:
        importlib.import_module(name)
    if runtime:
        precompile(runtime)
    gc.freeze()
    gc.enable()
    request = serve(socket.socket(fileno=int(descriptor)))
    if coverage_file:
        measure(coverage_file)
    status = 0
    try:
        run(**request)
    except SystemExit as stop:
        status = stop.code or 0
        if not isinstance(status, int):
            print(status, file=sys.stderr)
            status = 1
    # Python's own way out, without taking the libraries apart, which would copy every shared page.
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
