from typing import TYPE_CHECKING

import click

from . import options

if TYPE_CHECKING:
    from b4c.verify import Check

    from .compiled import Compiled

_COLOURS = {"passed": "green", "warning": "yellow", "failed": "red", "skipped": "cyan"}


@click.command("verify")
@click.option("--strict", is_flag=True, help="Fail on warnings too, such as a missing key.")
@options.as_json
@options.env_file
@options.cwd
def command(strict: bool, as_json: bool, env_file: str | None, cwd: str) -> None:
    """Check that the app can start here: its code, packages, keys, stores and threads."""
    from . import reporting
    from .compiled import Compiled
    from .terminal import count, printable, say, say_json, succeed

    compiled = Compiled(cwd)
    reporting.annotate(compiled.root, compiled.diagnostics)
    if not as_json:
        reporting.show(compiled.root, compiled.diagnostics)
    checks = _checks(compiled, env_file)
    counts = {status: sum(each.status == status for each in checks) for status in _COLOURS}
    failed = [each.name for each in checks if each.status == "failed"]
    warned = [each.name for each in checks if each.status == "warning"]
    failed += warned if strict else ()
    if as_json:
        say_json(
            {
                "status": "failed" if failed else "passed",
                "appRoot": compiled.root,
                "checks": [each._asdict() for each in checks],
                "counts": counts,
                "diagnostics": reporting.as_json(compiled.diagnostics),
            }
        )
    else:
        for name, status, messages in checks:
            lines = [printable(line) for message in messages for line in message.splitlines()]
            label = click.style(f"{status:8}", fg=_COLOURS[status], bold=True)
            say(f"{label} {name:9} " + ("\n" + " " * 19).join(lines))
        if "keys" in warned and not failed:  # CI has no keys, so this alone does not fail
            label = click.style("Not ready", fg="yellow", bold=True)
            say(f"{label} to call a model: see `keys`. The app can start, and --strict makes this a failure.")
        elif not failed:
            succeed("Verified", f"{compiled.summary}, with {count(len(warned), 'warning')}.")
    if failed:  # the first is the cause: an app that lacks a package also fails to load
        raise click.exceptions.Exit(1 if failed[0] in ("app", "stubs", "load", "threads") else 2)


def _checks(compiled: "Compiled", env_file: str | None) -> "list[Check]":
    import tempfile

    from b4c.checks.installed import check_installed, compare_installed
    from b4c.errors import EnvironmentFault
    from b4c.verify import Check, probe
    from b4c.verify.packages import check_packages
    from b4c_targets.requirements import requirement_lines
    from b4c_targets.target import load_target

    from .processes import load_env_file, write_bundle
    from .terminal import count

    if compiled.has_errors:
        errors = count(sum(each.is_error for each in compiled.diagnostics), "error")
        return [Check("app", "failed", [f"It has {errors}, so nothing else was checked."])]
    environment = load_env_file(compiled.root, compiled.app, env_file)
    app = Check("app", "passed", [f"{compiled.summary}, for {', '.join(compiled.targets)}."])
    if compiled.diagnostics:
        app = Check("app", "warning", [f"It compiles with {count(len(compiled.diagnostics), 'warning')}."])
    stubs = Check("stubs", "passed", ["They are current."])
    if stale := sum(map(len, compiled.stubs().compare())):
        stubs = Check("stubs", "warning", [f"{count(stale, 'file')} out of date. Run `b4c typegen`."])
    runtime = {name: value for each in compiled.targets for name, value in load_target(each).runtime.items()}
    installed = compare_installed(requirement_lines(compiled.app, runtime))
    packages = check_packages(installed, compiled.root)
    try:
        check_installed(compiled.app)
    except EnvironmentFault as fault:  # a failed check, so that `--json` still gets its report
        return [app, stubs, Check("packages", "failed", [f"Nothing was run, because {fault}"])]
    with tempfile.TemporaryDirectory(prefix="b4c-verify-") as folder:
        bundle = f"{folder}/bundle"
        environment = write_bundle(compiled, environment | installed.as_environment(), bundle)
        probed = probe(bundle, compiled.root, environment, compiled.targets, compiled.app.providers)
    return [app, stubs, packages, *probed]
