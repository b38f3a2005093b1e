"""OpenAI's rules and errors that hold for both of its APIs."""

import re

from .protocol import objects_in, require


def version(model):
    found = re.match(r"gpt-(\d+)(?:\.(\d+))?", model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def _efforts(model):
    if re.match(r"o\d", model):
        return ["low", "medium", "high"]
    if version(model) < (5, 0) or "-chat" in model:
        return []
    if version(model) == (5, 0):
        return ["high"] if "-pro" in model else ["minimal", "low", "medium", "high"]
    later = ["xhigh"] * (version(model) >= (5, 2)) + ["max"] * (version(model) >= (5, 6))
    return ["none", "low", "medium", "high", *later]


def check_effort(model, effort):
    known = _efforts(model)
    require(
        effort in (None, *known), f"Unsupported value: {model} takes the efforts {known}, not '{effort}'."
    )


def check_function(function):
    name = function["name"]
    require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"Invalid function name '{name}'.")
    check_schema(name, function.get("parameters"), function.get("strict"))


def check_schema(name, schema, strict):
    invalid = f"Invalid schema for '{name}':"
    for each in objects_in(schema):
        require(each.get("type") != "array" or "items" in each, f"{invalid} array schema missing items.")
        if strict and each.get("type") == "object":
            closed = each.get("additionalProperties") is False
            require(closed, f"{invalid} 'additionalProperties' is required to be supplied and to be false.")
            complete = set(each.get("required", ())) == set(each.get("properties", ()))
            require(complete, f"{invalid} 'required' must list every key in properties.")


def error(status, message, code=None, param=None):
    if status == 429:
        kind, usual = "tokens", "rate_limit_exceeded"
    elif status >= 500:
        kind, usual = "server_error", "server_error" if status == 500 else "server_is_overloaded"
    else:
        kind, usual = "invalid_request_error", None
    return {"error": {"message": message, "type": kind, "param": param, "code": code or usual}}


def check_prompt(reply):
    message = "Invalid prompt: your prompt was flagged as potentially violating our usage policy."
    require(not reply.blocked, message, code="invalid_prompt")
