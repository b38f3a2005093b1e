"""`b4c check`, `b4c build` and `b4c typegen`: the commands that only compile."""

import click

from . import options


@click.command("check")
@options.targets
@click.option("--types", is_flag=True, help="Also check the app's types.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@options.as_json
@options.cwd
def check(targets: tuple[str, ...], types: bool, strict: bool, as_json: bool, cwd: str) -> None:
    """Report the mistakes that can be found without running the app."""
    from . import reporting
    from .compiled import Compiled
    from .terminal import say_json, succeed

    compiled = Compiled(cwd, targets)
    if types:
        compiled.add_type_errors()
    compiled.report(as_json, strict)
    if as_json:
        say_json({"diagnostics": reporting.as_json(compiled.diagnostics)})
    else:
        succeed("No errors", f"in {compiled.summary}.")


@click.command("build")
@options.targets
@options.out
@options.check
@click.option("--clean", is_flag=True, help="Ignore the cache, and write every file again.")
@options.as_json
@options.cwd
def build(
    targets: tuple[str, ...], out: str | None, check: bool, clean: bool, as_json: bool, cwd: str
) -> None:
    """Write a bundle for each target."""
    from . import reporting
    from .compiled import Compiled
    from .folders import bundle_folder
    from .terminal import changes, say_json, shown_path, succeed

    compiled = Compiled(cwd, targets, use_cache=not clean, will_bundle=True)
    compiled.report(as_json)
    outputs = {
        name: compiled.bundle(name, bundle_folder(compiled.root, cwd, out, name, compiled.app.places.roots))
        for name in compiled.targets
    }
    found = {name: output.compare() if check else output.write(clean) for name, output in outputs.items()}
    if not check:
        compiled.cache.save()
    if as_json:
        results = [
            {"target": name, "folder": outputs[name].folder, **found[name]._asdict()} for name in outputs
        ]
        say_json({"targets": results, "diagnostics": reporting.as_json(compiled.diagnostics)})
    if check:
        from . import drift

        flags = [word for name in targets for word in ("--target", name)] + (["--out", out] if out else [])
        fix = drift.fixing_command("build", cwd, *flags)
        drift.report([(outputs[name], found[name]) for name in outputs], fix, quiet=as_json)
    for name, output in () if as_json else outputs.items():
        if check:
            succeed("No drift", f"in {shown_path(output.folder)}.")
        else:
            is_first = len(found[name].missing) == len(output.files)  # so there was nothing to change
            changed = "" if is_first else f" ({changes(*found[name])})"
            succeed("Built", f"{compiled.summary} for {name} in {shown_path(output.folder)}{changed}.")


@click.command("typegen")
@options.check
@options.as_json
@options.cwd
def typegen(check: bool, as_json: bool, cwd: str) -> None:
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
