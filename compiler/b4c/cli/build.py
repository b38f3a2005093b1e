import click

from . import options


@click.command("build")
@options.targets
@options.out
@click.option("--clean", is_flag=True, help="Ignore the cache, and write every file again.")
@options.as_json
@options.cwd
def command(targets: tuple[str, ...], out: str | None, clean: bool, as_json: bool, cwd: str) -> None:
    """Write a bundle for each target."""
    from . import reporting
    from .compiled import Compiled
    from .folders import bundle_folder
    from .terminal import count, say_json, shown_path, succeed

    compiled = Compiled(cwd, targets, use_cache=not clean)
    compiled.report(as_json)
    folders = {target: bundle_folder(compiled.root, cwd, out, target) for target in compiled.targets}
    results = []
    for target, folder in folders.items():
        difference = compiled.bundle(target, folder).write(clean)
        results.append({"target": target, "folder": folder, **difference._asdict()})
        if not as_json:
            written, removed = len(difference.changed) + len(difference.missing), len(difference.orphaned)
            changes = f"{count(written, 'file')} changed" + (f", {removed} removed" if removed else "")
            succeed("Built", f"{compiled.summary} for {target} in {shown_path(folder)} ({changes}).")
    compiled.cache.save()
    if as_json:
        say_json({"targets": results, "diagnostics": reporting.as_json(compiled.diagnostics)})
