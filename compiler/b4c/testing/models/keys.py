"""Keys: stand-ins, so that a model can be made without one, and real ones, so that they are hidden."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import SecretStr

from b4run.contract.codes import Code
from b4run.contract.providers import PROVIDERS
from b4run.errors import B4Error, keep_secret

PLACEHOLDER = "b4c-replay-has-no-key"


@contextmanager
def placeholder_keys() -> Iterator[None]:
    needed = [each.key_variables for each in PROVIDERS.values() if each.key_variables]
    before = {
        names[0]: os.environ.get(names[0])
        for names in (*needed, ("AZURE_OPENAI_API_KEY",))
        if not any(os.environ.get(name, "").strip() for name in names)
    }
    os.environ.update(dict.fromkeys(before, PLACEHOLDER))
    try:
        yield
    finally:
        for name, value in before.items():
            if os.environ.get(name) != PLACEHOLDER:
                continue
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def check_real_keys(model: object) -> None:
    """Before a live call. A key given in code is in no variable, so `redact` learns of it here."""
    secrets = [each.get_secret_value() for each in vars(model).values() if isinstance(each, SecretStr)]
    if secrets and set(secrets) == {PLACEHOLDER}:
        modules = [cls.__module__.partition(".")[0] for cls in type(model).__mro__]
        known = {each.module: " or ".join(each.key_variables) for each in PROVIDERS.values()}
        names = next((known[module] for module in modules if module in known), "The API key")
        message = f"{names} was not set when the app was loaded. Live and record modes need it."
        raise B4Error(message, Code.API_KEY)
    for secret in secrets:
        keep_secret(secret)
