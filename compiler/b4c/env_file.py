"""The app's `.env`."""

import os

from b4c import ir
from b4c.errors import EnvironmentFault

TRACING = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2")


def env_file_path(root: str, app: ir.App, given: str | None) -> str:
    return given or os.path.normpath(os.path.join(root, (app.config and app.config.env) or ".env"))


def read_env_file(root: str, app: ir.App, given: str | None) -> dict[str, str]:
    """The variables that the shell has not set."""
    from dotenv import dotenv_values

    path = env_file_path(root, app, given)
    if given and not os.path.exists(path):
        raise EnvironmentFault(f"there is no environment file {path}")
    try:
        values = dotenv_values(path, encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise EnvironmentFault(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return {name: value for name, value in values.items() if value is not None and name not in os.environ}
