"""Options that several commands share."""

import click

BUILD_DIR = ".b4/build"

cwd = click.option(
    "--cwd",
    default=".",
    type=click.Path(exists=True, file_okay=False),
    help="Work as if started in this folder.",
)
check = click.option(
    "--check", is_flag=True, help="Write nothing. Show what would change, and exit 1 if any."
)
env_file = click.option("--env-file", type=click.Path(), help="Load this file instead of .env.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on stdout.")
out = click.option(
    "--out", metavar="DIR", help=f"The folder of the bundles.  [default: {BUILD_DIR} in the app]"
)
targets = click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="NAME",
    help="A target; give it again for more.  [default: server]",
)
