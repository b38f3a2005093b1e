"""Every rule over a `Schedule`, for the compiler and for start-up."""

import math
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from .codes import Code
from .hints import closest, suggest
from .shapes import (
    PARAM_VALUES,
    UNKNOWN,
    Fault,
    Path,
    Problem,
    fits_param,
    label,
    optional,
    record,
    satisfying,
    shown,
)

EXAMPLE = 'schedule = Schedule(cron="0 9 * * *", input={})'

_FORM = 'Write minute, hour, day, month and weekday, as in "0 9 * * mon-fri", or six with the seconds first.'
_LONGEST_CRON = 1000
_DEEPEST_INPUT = 100
_ANY_DAY = datetime(2025, 1, 1, tzinfo=UTC)  # not today, so that the verdict never changes
_PRINCIPAL = optional(
    satisfying(lambda value: hasattr(value, "roles"), 'a principal, such as `Principal("reports")`')
)


def check_schedule(options: Mapping[str, object]) -> list[Problem]:
    shape = record(cron=_cron_faults, input=_json_faults, timezone=_zone_faults, principal=_PRINCIPAL)
    faults = list(shape(options, ()))
    if "cron" not in options:
        faults.append(((), "the schedule has no `cron`", f"Write `{EXAMPLE}`."))
    return [Problem(Code.SCHEDULE, *fault) for fault in faults]


def check_params(input: object, params: Mapping[str, str]) -> Iterator[Problem]:
    """A tick's thread is new, so only the input can give the route's parameters. They map to their kinds."""
    for name, kind in params.items() if input is not UNKNOWN else ():
        given = input if isinstance(input, dict) else {}
        if name not in given and kind != "optional_rest":
            message = f"`input` lacks the route's parameter `{name}`"
            yield Problem(Code.SCHEDULE, ("input",), message, f'Add "{name}" to it, as {PARAM_VALUES[kind]}.')
        elif name in given and not fits_param(given[name], kind):
            message = f"`input.{name}` cannot be {shown(given[name])}"
            hint = f"It is a parameter of the route, and must be {PARAM_VALUES[kind]}."
            yield Problem(Code.SCHEDULE, ("input", name), message, hint)


def _cron_faults(cron: object, path: Path) -> Iterator[Fault]:
    if cron is UNKNOWN:
        return
    if not isinstance(cron, str):
        yield path, f"`cron` cannot be {shown(cron)}", "It must be a string."
        return
    if len(cron) > _LONGEST_CRON:
        yield path, f"`cron` is longer than {_LONGEST_CRON:,} characters", "Use ranges and steps."
        return
    from croniter import CroniterBadDateError, croniter  # as the server reads it

    # It also takes a year as a seventh field, with which the verdict would depend on the date.
    if len(cron.split()) > 6 or not croniter.is_valid(cron, second_at_beginning=True):
        yield path, f"{shown(cron)} is not a cron expression: {_why_invalid(cron)}", _FORM
        return
    if any(part.startswith("r") for part in cron.lower().replace(",", " ").split()):
        yield (
            path,
            f"{shown(cron)} has a random field",
            "Each replica would pick its own time. Write a number.",
        )
        return
    try:
        croniter(cron, _ANY_DAY, second_at_beginning=True).get_next(datetime)
    except CroniterBadDateError:
        yield path, f"{shown(cron)} never fires", "No date matches it. Check the day against the month."


def _why_invalid(cron: str) -> str:
    from croniter import croniter

    fields = cron.split()
    if len(fields) not in (5, 6):
        return f"it has {len(fields)} field{'' if len(fields) == 1 else 's'}"
    names = ("second", "minute", "hour", "day", "month", "weekday")[-len(fields) :]
    for index, name in enumerate(names):
        alone = " ".join(field if at == index else "*" for at, field in enumerate(fields))
        if not croniter.is_valid(alone, second_at_beginning=True):
            return f"the {name} cannot be {shown(fields[index])}"
    return "its fields cannot be combined"


def _zone_faults(zone: object, path: Path) -> Iterator[Fault]:
    if zone is UNKNOWN or zone == "UTC":
        return
    if not isinstance(zone, str):
        yield path, f"`timezone` cannot be {shown(zone)}", 'It must be a name such as "Europe/Paris".'
        return
    from importlib.resources import files

    # Not this machine's zones: they differ from the server's, and some disks ignore letter case.
    zones = files("tzdata").joinpath("zones").read_text(encoding="utf-8").split()
    if zone not in zones:
        cities = {name.rpartition("/")[2]: name for name in zones}
        city = closest(zone[:100], cities) if "/" not in zone else None
        otherwise = 'Use an IANA name such as "Europe/Paris".'
        hint = suggest(cities[city] if city else zone[:100], zones, otherwise)
        yield path, f"there is no time zone {shown(zone)}", hint


def _json_faults(value: object, path: Path, depth: int = 0) -> Iterator[Fault]:
    """Only the first, which also ends the walk of a value that holds itself."""
    inner: list[tuple[object, Path]] = []
    if depth > _DEEPEST_INPUT:
        yield path[:1], f"`input` is nested more than {_DEEPEST_INPUT} deep", "Flatten it."
    elif isinstance(value, dict):
        if odd := [key for key in value if not isinstance(key, str)]:
            yield path, f"a key of {label(path)} cannot be {shown(odd[0])}", "JSON's keys are strings."
            return
        inner = [(member, (*path, key)) for key, member in value.items()]
    elif isinstance(value, list | tuple):
        inner = [(member, path) for member in value]
    elif not (
        value is UNKNOWN
        or isinstance(value, str | int | None)
        or (isinstance(value, float) and math.isfinite(value))
    ):
        hint = "The input is JSON: dicts, lists, strings, finite numbers, booleans and `None`."
        yield path, f"{label(path)} cannot hold {shown(value)}", hint
    for member, inside in inner:
        if fault := next(_json_faults(member, inside, depth + 1), None):
            yield fault
            return
