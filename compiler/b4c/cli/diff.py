from typing import TYPE_CHECKING

import click

from . import options

if TYPE_CHECKING:
    from b4c.diff.changes import Change

_COLOURS = {"breaking": "red", "authority": "yellow", "compatible": "green"}
_MOST_IN_SUMMARY = 300  # for each severity; GitHub drops a summary of over 1 MiB


@click.command("diff")
@click.argument("base")
@options.as_json
@options.cwd
def command(base: str, as_json: bool, cwd: str) -> None:
    """Show what has changed since BASE, a git revision or a built bundle's folder."""
    from b4c.diff import diff

    from . import github
    from .compiled import Compiled
    from .terminal import count, printable, say, say_json, succeed

    compiled = Compiled(cwd, targets=None)
    if compiled.has_errors:
        compiled.report(as_json)
    changes = diff(compiled.root, compiled.app, base, cwd)
    groups = {name: found for name in _COLOURS if (found := [c for c in changes if c.severity == name])}
    github.add_to_summary(_markdown(base, groups))
    fails = bool(groups.keys() - {"compatible"})
    if as_json:
        keys = ("severity", "route", "message", "file", "line")
        say_json({"changes": [{key: getattr(each, key) for key in keys} for each in changes]})
    else:
        with github.as_plain_text():
            for name, found in groups.items():
                say(click.style(f"{name} ({len(found)})", fg=_COLOURS[name], bold=True))
                for each in found:
                    place = click.style(printable(f"{each.file}:{each.line}"), dim=True)
                    say(f"  {printable(each.message)}  {place}")
            if not fails:
                succeed("Compatible", f"with {printable(base)}: {count(len(changes), 'change')}.")
    if fails:
        raise click.exceptions.Exit(1)


def _markdown(base: str, groups: "dict[str, list[Change]]") -> str:
    from .github import as_markdown

    lines = [f"## b4c diff against {as_markdown(f'`{base}`')}", ""]
    for name, found in groups.items():
        lines += [f"### {name.title()} ({len(found)})", ""]
        lines += (
            f"- {as_markdown(each.message)} ({as_markdown(f'`{each.file}:{each.line}`')})"
            for each in found[:_MOST_IN_SUMMARY]
        )
        if more := found[_MOST_IN_SUMMARY:]:
            lines.append(f"- and {len(more):,} more, in the step's log")
        lines.append("")
    return "\n".join(lines if groups else [*lines, "Nothing that it compares has changed.", ""])
