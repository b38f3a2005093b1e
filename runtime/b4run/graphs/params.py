"""Route parameters: taken from a run's input by name, or else remembered from the thread's last run."""

from collections.abc import Mapping
from typing import Any

from ..errors import InvalidValues
from ..spec import ParamKind, RouteSpec

_WANTED = {
    "one": "a non-empty string",
    "rest": "a non-empty array of strings",
    "optional_rest": "an array of strings",
}


def read_params(route: RouteSpec, input: Any, remembered: Mapping[str, Any]) -> dict[str, Any]:
    given = input if isinstance(input, dict) else {}
    params, issues = {}, []
    for name, kind in route.params.items():
        if given.get(name) is not None:
            if _fits(given[name], kind):
                params[name] = given[name]
            else:
                issues.append((name, f"This route parameter must be {_WANTED[kind]}"))
        elif _fits(remembered.get(name), kind):  # another route may have used the name differently
            params[name] = remembered[name]
        elif kind == "optional_rest":
            params[name] = []
        else:
            issues.append((name, f"This route parameter is required, as {_WANTED[kind]}"))
    if issues:
        raise InvalidValues(issues)
    return params


def with_params(input: Any, params: Mapping[str, Any]) -> Any:
    """The input as if the client had repeated the remembered parameters. No input is an empty object."""
    input = {} if input is None else input
    if not isinstance(input, dict):
        return input
    return {**input, **{name: value for name, value in params.items() if value}}


def _fits(value: Any, kind: ParamKind) -> bool:
    if kind == "one":
        return isinstance(value, str) and bool(value)
    strings = isinstance(value, list) and all(isinstance(part, str) for part in value)
    return strings and (bool(value) or kind == "optional_rest")
