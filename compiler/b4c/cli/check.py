import click

from . import options


@click.command("check")
@options.targets
@options.as_json
@options.cwd
def command(targets: tuple[str, ...], as_json: bool, cwd: str) -> None:
    """Report every mistake in the app, without running it."""
    from . import reporting
    from .compiled import Compiled
    from .terminal import say_json, succeed

    compiled = Compiled(cwd, targets)
    compiled.report(as_json)
    if as_json:
        say_json({"diagnostics": reporting.as_json(compiled.diagnostics)})
    else:
        succeed("No errors", f"in {compiled.summary}.")
