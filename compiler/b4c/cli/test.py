import click

from . import options

# pytest's: failures, then an interrupt or a file that cannot be imported, then no tests at all.
_APP_AT_FAULT = {1, 2, 5}


@click.command("test", context_settings={"ignore_unknown_options": True})
@click.argument("arguments", metavar="[PATH] [PYTEST OPTIONS]", nargs=-1, type=click.UNPROCESSED)
@options.env_file
@options.cwd
def command(arguments: tuple[str, ...], env_file: str | None, cwd: str) -> None:
    """Run the app's scenarios and its other tests, with pytest.

    PATH narrows them to a folder, a file or FILE::NAME. Other options, such as -k WORD, go to pytest.
    """
    import subprocess
    import sys

    from b4c.checks.installed import check_installed

    from .compiled import Compiled
    from .folders import existing_path
    from .terminal import complain

    compiled = Compiled(cwd, None)
    compiled.report()
    check_installed(compiled.app)
    compiled.cache.save()
    rest, paths = list(arguments), []
    while rest and not rest[0].startswith("-"):
        file, separator, name = rest.pop(0).partition("::")
        paths.append(existing_path(file, cwd, compiled.root) + separator + name)
    if env_file:
        rest.append(f"--b4-env-file={env_file}")
    # The app's own `testpaths` may leave out the scenarios.
    pytest = [sys.executable, "-P", "-m", "pytest", "-p", "b4c", "-o", "testpaths=.", *paths, *rest]
    status = subprocess.run(pytest, cwd=compiled.root, check=False).returncode
    if status == 5:
        complain(
            "no tests found. Write a `test_` function in tests/test_NAME.py, "
            "or export `scenarios` from a run_test.py beside a route's index.py."
        )
    sys.exit(0 if status == 0 else 1 if status in _APP_AT_FAULT else 2)
