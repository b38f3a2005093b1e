import click

from . import options


@click.command("check")
@options.targets
@click.option("--types", is_flag=True, help="Also check the app's code with mypy.")
@options.as_json
@options.cwd
def command(targets: tuple[str, ...], types: bool, as_json: bool, cwd: str) -> None:
    """Report every mistake in the app, without running it."""
    from . import reporting
    from .compiled import Compiled
    from .terminal import say_json, succeed

    compiled = Compiled(cwd, targets)
    if types:
        compiled.add_type_errors()
    compiled.report(as_json)
    if as_json:
        say_json({"diagnostics": reporting.as_json(compiled.diagnostics)})
    else:
        succeed("No errors", f"in {compiled.summary}.")
