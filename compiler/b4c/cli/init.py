import click

from . import options


@click.command("init")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False))
@click.option("--template", type=click.Choice(["basic"]), default="basic", show_default=True)
@options.as_json
@options.cwd
def command(folder: str, template: str, as_json: bool, cwd: str) -> None:
    """Create a working app in DIR."""
    import os
    import shlex

    from b4c.scaffold import create

    from .compiled import Compiled
    from .terminal import say, say_json, shown_path, succeed

    root = os.path.abspath(os.path.join(cwd, folder))
    files = create(root, template)
    files += Compiled(root, targets=None).stubs().write().missing
    if as_json:
        say_json({"folder": root, "files": files})
        return
    succeed("Created", f"an app in {shown_path(root)}. Next:\n")
    say(f"  cd {shlex.quote(shown_path(root))}")
    say("""  echo '{"name": "Ada"}' | b4c run '/hello/[name]'""")
    say("  b4c build && b4c start")
