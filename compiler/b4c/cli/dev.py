from collections.abc import Callable

import click

from . import options


@click.command("dev")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port.  [default: a free one]")
@options.env_file
@options.cwd
def command(port: int, env_file: str | None, cwd: str) -> None:
    """Serve the app on 127.0.0.1, and rebuild and restart it at every save."""
    import itertools
    import os

    from b4c.dev.supervisor import Build, supervise
    from b4c.discovery.tree import find_root

    from . import reporting
    from .compiled import Compiled
    from .processes import DEV_BUNDLE, env_file_path, load_env_file, with_tracing
    from .terminal import say

    root = find_root(cwd)
    given = env_file and os.path.abspath(os.path.join(cwd, env_file))

    def build(in_use: set[str], watch: Callable[[tuple[str, ...]], None]) -> Build | None:
        compiled = Compiled(root, ["server"])
        watch(compiled.app.places.roots)
        reporting.show(root, compiled.diagnostics)
        if compiled.has_errors:
            return None
        environment = with_tracing(load_env_file(root, compiled.app, given))
        compiled.stubs().write()
        folders = (f"{root}/{DEV_BUNDLE}-{number}" for number in itertools.count(1))
        folder = next(each for each in folders if each not in in_use)
        compiled.bundle("server", folder).write()
        compiled.cache.save()
        copied = (os.path.normpath(f"{root}/{path}") for path in compiled.app.project.origins)
        return Build(folder, environment, (env_file_path(root, compiled.app, given), *copied))

    supervise(root, port, build, lambda text: say(click.style("b4c dev: ", fg="cyan") + text, err=True))
