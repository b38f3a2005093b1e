"""The app's `.env`."""

import io
import json
import os

from b4c import ir
from b4c.errors import EnvironmentFault

TRACING = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2")


def env_file_path(root: str, app: ir.App, given: str | None) -> str:
    return given or os.path.normpath(os.path.join(root, (app.config and app.config.env) or ".env"))


def read_env_file(root: str, app: ir.App, given: str | None) -> dict[str, str]:
    variables = read_variables(env_file_path(root, app, given), must_exist=bool(given))
    inline = json.loads(app.langgraph.json).get("env") if app.langgraph and not given else None
    if not isinstance(inline, dict):  # `langgraph.json` can hold the values themselves
        return variables
    usable = {
        name: str(value) for name, value in inline.items() if name.isidentifier() and "\0" not in str(value)
    }
    return {name: value for name, value in usable.items() if name not in os.environ} | variables


def read_variables(path: str, *, must_exist: bool) -> dict[str, str]:
    """Those that the shell has not set."""
    from dotenv.main import resolve_variables

    if must_exist and not os.path.exists(path):
        raise EnvironmentFault(f"there is no environment file {path}")
    if not os.path.exists(path) or os.path.isdir(path):  # a virtual environment may have this name
        return {}
    try:
        with open(path, encoding="utf-8-sig") as stream:  # only once: a secret manager may serve a pipe
            text = stream.read()
    except UnicodeDecodeError:
        raise EnvironmentFault(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    values = resolve_variables(_assignments(path, text), override=False)  # the shell wins in `${NAME}` too
    unset = {name: value for name, value in values.items() if value is not None and name not in os.environ}
    for name, value in unset.items():
        try:
            os.fsencode(name + value)
        except UnicodeEncodeError as error:
            message = (
                f"{path}: this locale's encoding, {error.encoding}, cannot hold {name}. Set PYTHONUTF8=1."
            )
            raise EnvironmentFault(message) from None
    return unset


def _assignments(path: str, text: str) -> list[tuple[str, str | None]]:
    """python-dotenv would skip what it cannot read, which may be the API key, or every line up to a quote."""
    from dotenv.parser import parse_stream

    found = []
    for each in parse_stream(io.StringIO(text)):
        name, source = each.key or "", each.original.string
        if "\0" in source or not name.isprintable():
            fault = "has an invisible character. Type it again, and save the file as UTF-8."
        elif each.error or "=" in name or name.startswith("$"):
            fault = "is not `NAME=value`. Close any quote, and start a comment with `#`."
        else:
            if name:
                found.append((name, each.value))
            continue
        # A statement includes the blank lines above it. Its text is not shown: it may hold a secret.
        line = each.original.line + source.removesuffix(source.lstrip()).count("\n")
        raise EnvironmentFault(f"{path}:{line}: this line {fault}")
    return found
