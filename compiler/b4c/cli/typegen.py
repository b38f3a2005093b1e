import click

from . import options


@click.command("typegen")
@options.check
@options.as_json
@options.cwd
def command(check: bool, as_json: bool, cwd: str) -> None:
    """Write the stubs that type each route's tools and parameters."""
    from . import drift, reporting
    from .compiled import Compiled
    from .terminal import changes, say_json, succeed

    compiled = Compiled(cwd, targets=None)
    compiled.report(as_json)
    output = compiled.stubs()
    found = output.compare() if check else output.write()
    if not check:
        compiled.cache.save()
    if as_json:
        say_json({**found._asdict(), "diagnostics": reporting.as_json(compiled.diagnostics)})
    if check:
        drift.report([(output, found)], drift.fixing_command("typegen", cwd), quiet=as_json)
    if check and not as_json:
        succeed("No drift", "in the stubs.")
    elif not as_json:
        succeed("Typed", f"{compiled.summary} ({changes(*found)}).")
