from typing import TYPE_CHECKING

import click

from . import options

if TYPE_CHECKING:
    from b4c import ir


@click.command("run")
@click.argument("route")
@click.argument("message", required=False)
@click.option("--url", help="Send the run to this server, instead of building the app.")
@click.option("--thread", metavar="ID", help="Continue this thread, or create it.")
@click.option("--resume", is_flag=True, help="Ask again what the thread's paused run waits for.")
@click.option(
    "--answer",
    "answered",
    nargs=2,
    multiple=True,
    metavar="PROMPT ANSWER",
    help="Answer the thread's prompt of this id, with text or JSON; give it again for more.",
)
@options.acting_as
@options.roles
@options.headers
@options.env_file
@options.cwd
def command(
    route: str,
    message: str | None,
    url: str | None,
    thread: str | None,
    resume: bool,
    answered: tuple[tuple[str, str], ...],
    id: str | None,
    roles: tuple[str, ...],
    headers: dict[str, str],
    env_file: str | None,
    cwd: str,
) -> None:
    """Run ROUTE once: JSON on stdin, JSON on stdout.

    With MESSAGE, send that to an agent in place of stdin, and print its tool calls and its answer as text.

    ROUTE is an id such as '/hello/[name]', a key such as '/hello/[name]#agent', or the route's file.
    """
    import json
    import os
    import subprocess
    import sys
    import uuid

    from b4c.errors import EnvironmentFault
    from b4run.commands.asking import how_to_answer, text_or_json

    from .compiled import Compiled
    from .processes import load_env_file, write_run_bundle
    from .terminal import say
    from .transcript import Transcript

    principal = options.principal(id, roles, url)
    answers = {prompt: text_or_json(text) for prompt, text in answered} if resume or answered else None
    if answers is not None and not thread:
        raise EnvironmentFault("--resume and --answer need the paused run's --thread")
    if answers is not None and message is not None:
        raise EnvironmentFault("--resume and --answer go on with a paused run, so they take no MESSAGE")
    if headers and not url:
        raise EnvironmentFault("--header needs --url. Here no gate runs, so name the caller with --as.")

    def read_input() -> str:
        if message is not None:
            return json.dumps({"messages": [{"role": "user", "content": message}]})
        return _read_input() if answers is None else ""

    if url:
        from .remote import run_remotely  # httpx is slow to import
    if url and "#" in route:
        run_remotely(url, route, thread, env_file, headers, read_input(), answers, message)
        return
    compiled = Compiled(cwd, None if url else ["server"])
    compiled.report()
    key = _route_key(
        compiled.app, route, os.path.relpath(os.path.realpath(os.path.join(cwd, route)), compiled.root)
    )
    if url:
        run_remotely(url, key, thread, env_file, headers, read_input(), answers, message)
        return
    if message is not None:
        _require_messages(next(each for each in compiled.app.routes if each.key == key))
    environment = load_env_file(compiled.root, compiled.app, env_file)
    text = read_input()
    environment = write_run_bundle(compiled, environment)
    thread = thread or str(uuid.uuid4())
    you = [f"--as={principal.id}", *(f"--role={role}" for role in principal.roles)] if principal else []
    arguments = [sys.executable, "-P", "-m", "b4run.commands.run_once", key, f"--thread={thread}", *you]
    if answers is not None:
        arguments.append(f"--answers={json.dumps(answers)}")
    if message is not None:
        arguments.append("--no-hint")  # it is printed below, after the conversation
    stdout = None if message is None else subprocess.PIPE
    done = subprocess.run(
        arguments, input=text.encode(), stdout=stdout, cwd=compiled.root, env=environment, check=False
    )
    if message is not None and done.returncode == 0 and done.stdout:
        output = json.loads(done.stdout)
        Transcript().show_turn(output, message)
        if isinstance(output, dict) and (prompts := output.get("__interrupt__")):
            say(how_to_answer(prompts, key, thread, you), err=True)
    elif message and done.returncode == 1 and message.lstrip().startswith("{"):
        say("MESSAGE is sent as a user's text. To give the input as JSON, pipe it to stdin.", err=True)
    sys.exit(done.returncode if done.returncode >= 0 else 1)


def _route_key(app: "ir.App", asked: str, as_path: str) -> str:
    from b4c.errors import EnvironmentFault
    from b4c.names import parent
    from b4run.contract.hints import suggest

    for route in app.routes:
        if "/" + asked.strip("/") in (route.id, route.key):
            return route.key
    for route in app.routes:
        if {asked, as_path} & {route.file, parent(route.file)}:
            return route.key
    hint = suggest(asked, (route.id for route in app.routes), "`b4c routes` lists them.")
    raise EnvironmentFault(f"the app has no route {asked!r}. {hint}")


def _require_messages(route: "ir.Route") -> None:
    """A workflow whose fields all have defaults would ignore the message, and seem to have answered it."""
    import json

    from b4c.errors import EnvironmentFault

    schema = json.loads(route.entry.input.json) if route.entry.input else {}
    fields = schema.get("properties")
    if fields and "messages" not in fields and not schema.get("additionalProperties"):
        raise EnvironmentFault(
            f"{route.id} takes no message. Write its input ({', '.join(fields)}) as JSON on stdin."
        )


def _read_input() -> str:
    """Standard input as one line of JSON. Empty if there is none."""
    import json
    import sys

    from b4c.errors import EnvironmentFault

    content = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
    try:
        return json.dumps(json.loads(content), allow_nan=False) if content.strip() else ""
    except (ValueError, RecursionError) as error:
        hint = ""
        if isinstance(error, json.JSONDecodeError):
            if not error.doc.strip():  # an empty file with a BOM
                return ""
            hint = """. Give one value, with double quotes and no trailing comma: echo '{"name": "Ada"}'"""
        raise EnvironmentFault(f"standard input is not JSON: {error}{hint}") from None
