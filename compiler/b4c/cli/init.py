import click

from . import options


@click.command("init")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False))
@click.option(
    "--template",
    type=click.Choice(["basic", "research"]),
    default="basic",
    show_default=True,
    help="`research` adds a plan, a subagent, a skill, memory and an approval.",
)
@click.option(
    "--from-langgraph",
    "langgraph",
    is_flag=False,
    flag_value="langgraph.json",
    metavar="[FILE]",
    help="Add routes and a config to the LangGraph project of this langgraph.json.",
)
@options.as_json
@options.cwd
def command(folder: str | None, template: str, langgraph: str | None, as_json: bool, cwd: str) -> None:
    """Create a working app in DIR, or make one of a LangGraph project. It overwrites nothing."""
    import os
    import shlex

    from b4c.scaffold import AGENT_NOTES, create

    from .compiled import Compiled
    from .terminal import say, say_json, shown_path, succeed

    if langgraph is not None:
        from .migrating import migrate

        migrate(os.path.join(cwd, folder or "", langgraph), as_json)
        return
    if folder is None:
        raise click.UsageError("Give a DIR for the new app, or --from-langgraph.")
    root = os.path.abspath(os.path.join(cwd, folder))
    files = create(root, template)
    files += Compiled(root, targets=None).stubs().write().missing
    if as_json:
        say_json({"folder": root, "files": files})
        return
    if AGENT_NOTES not in files:
        say(f"Kept your {AGENT_NOTES}. Tell your coding agent there that `b4c docs` prints the manual.")
    succeed("Created", f"an app in {shown_path(root)}. Next:\n")
    say(f"  cd {shlex.quote(shown_path(root))}")
    if template == "basic":
        say("""  echo '{"name": "Ada"}' | b4c run '/hello/[name]'""")
    say("  b4c test && b4c eval")
    say("  b4c dev")
    say("\nTo talk to a real model, copy .env.example to .env and set your key there.")
