"""Route parameters: taken from a run's input by name, or else remembered from the thread's last run."""

from collections.abc import Mapping
from typing import Any

from ..contract.shapes import PARAM_VALUES, fits_param
from ..errors import InvalidValues
from ..spec import RouteSpec


def known_params(route: RouteSpec, input: Any, remembered: Mapping[str, Any]) -> dict[str, Any]:
    """Those that a run would get. One that is missing or has the wrong type is left out."""
    given = input if isinstance(input, dict) else {}
    params = {}
    for name, kind in route.params.items():
        value = given.get(name)
        if value is None:  # another route may have used the name differently
            value = remembered[name] if fits_param(remembered.get(name), kind) else []
        if fits_param(value, kind):
            params[name] = value
    return params


def read_params(route: RouteSpec, input: Any, remembered: Mapping[str, Any]) -> dict[str, Any]:
    params = known_params(route, input, remembered)
    if faulty := [name for name in route.params if name not in params]:
        raise InvalidValues(
            (name, f"This route parameter is required, as {PARAM_VALUES[route.params[name]]}")
            for name in faulty
        )
    return params


def run_context(
    route: RouteSpec, asked: Mapping[str, Any], params: Mapping[str, Any], middleware: Mapping[str, Any]
) -> dict[str, Any]:
    """LangGraph's `context`. What the client `asked` for never replaces what the server knows."""
    if unlisted := [name for name in asked if name not in route.client_context]:
        why = f"Clients cannot set this. List it in `client_context` of {route.source}"
        raise InvalidValues((f"context.{name[:100]}", why) for name in unlisted)
    return {**asked, **params, **middleware}


def with_params(input: Any, params: Mapping[str, Any]) -> Any:
    """The input as if the client had repeated the remembered parameters. No input is an empty object."""
    input = {} if input is None else input
    if not isinstance(input, dict):
        return input
    return {**input, **{name: value for name, value in params.items() if value}}
