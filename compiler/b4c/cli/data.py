import os

import click

from . import options


@click.group("data")
def command() -> None:
    """Work with an app's stored data."""


@command.command("backup")
@click.argument("folder")
@options.env_file
@options.cwd
def backup(folder: str, env_file: str | None, cwd: str) -> None:
    """Back up the data folder and workspace into the new FOLDER, even while in use.

    It reads the folder in B4_DATA_DIR, or .b4/data. To restore, stop the server, put FOLDER in its place, and
    move workspace.external from there to the workspace's place.
    """
    from .compiled import Compiled
    from .processes import become_python, load_env_file

    compiled = Compiled(cwd, ["server"])
    compiled.report()
    environment = load_env_file(compiled.root, compiled.app, env_file)
    target = os.path.abspath(os.path.join(cwd, folder))
    become_python(["-P", "-m", "b4run.commands.backup", target], compiled.root, environment)


@command.command("copy")
@click.option("--to", "url", metavar="URL", help="The Postgres database.  [default: $B4_DATABASE_URL]")
@options.env_file
@options.cwd
def copy(url: str | None, env_file: str | None, cwd: str) -> None:
    """Copy the SQLite store into Postgres: all of it, or nothing.

    It reads the folder in B4_DATA_DIR, or .b4/data. If Postgres already has one of the threads, it refuses.
    """
    from b4c.errors import EnvironmentFault

    from .compiled import Compiled
    from .processes import become_python, load_env_file, write_run_bundle

    compiled = Compiled(cwd, ["server"])
    compiled.report()
    environment = load_env_file(compiled.root, compiled.app, env_file)
    if url:
        environment["B4_DATABASE_URL"] = url
    if not environment.get("B4_DATABASE_URL"):
        raise EnvironmentFault("there is no database to copy to. Give --to, or set B4_DATABASE_URL.")
    # Only the app's own code knows its schema and prefix for certain.
    environment = write_run_bundle(compiled, environment)
    become_python(["-P", "-m", "b4run.commands.data_copy"], compiled.root, environment)
