"""What can be the value of a route's parameter, in a run's input or a schedule's."""

from .shapes import UNKNOWN

WANTED = {
    "one": "a non-empty string",
    "rest": "a non-empty list of strings",
    "optional_rest": "a list of strings",
}


def fits(value: object, kind: str) -> bool:
    if value is UNKNOWN:
        return True
    if kind == "one":
        return isinstance(value, str) and bool(value)
    strings = isinstance(value, list | tuple) and all(isinstance(x, str) or x is UNKNOWN for x in value)
    return strings and (bool(value) or kind == "optional_rest")
