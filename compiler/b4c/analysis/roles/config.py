"""`b4_config.py`."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

from b4c import ir
from b4c.analysis import known
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.options import check_options, fold_options, is_computed
from b4c.analysis.syntax import nodes
from b4c.analysis.values import Called, External, Missing, Value, described
from b4c.diagnostics import HIDDEN, Diagnostic
from b4run.api.auth import Jwt
from b4run.api.config_rules import check_config
from b4run.api.sandbox_rules import check_built_in_lists
from b4run.contract.codes import Code
from b4run.contract.hints import suggest
from b4run.contract.providers import provider_named
from b4run.contract.shapes import UNKNOWN, Problem

from .agent import provider_of_model
from .common import Outcome, refuse, refuse_missing
from .places import OPTIONS, read_places


def analyze_config(evaluator: Evaluator, module: nodes.Module) -> Outcome:
    call = evaluator.names.export(module, "config")
    if isinstance(call, Missing):
        return refuse_missing(Code.CONFIG, module, call, "config", nodes.Call, "config = Config()")
    if not (isinstance(call, Called) and known.from_b4run(call.function, "Config")):
        hint = "The compiler reads it without running it. Write `config = Config(...)`, once."
        return refuse(Code.CONFIG, module, "`config` is not a plain call to `Config`", hint, ("config",))

    options = fold_options(call, evaluator.budget)
    diagnostics: list[Diagnostic] = []
    auth = call.keywords.get("auth", UNKNOWN if call.open else None)
    if isinstance(auth, Called) and known.from_b4run(auth.function, "Jwt"):
        options["auth"] = _fold_jwt(evaluator, auth, diagnostics)
    sandbox = _sandbox_class(call.keywords.get("sandbox"))
    lists = check_built_in_lists(sandbox, options.get("sandbox"))
    diagnostics += check_options(call, options, lambda each: check_config(each) + lists, Code.CONFIG)
    # An unknown `**spread` may hold whatever is not spelled out.
    absent = UNKNOWN if call.open else None
    env, build = options.get("env", absent), options.get("build", absent)
    targets = build.get("targets") if isinstance(build, dict) else build
    needed = {("env",): env, ("build", "targets"): targets} | {(name,): options.get(name) for name in OPTIONS}
    for path, value in needed.items():
        if is_computed(value):
            message = f"`{'.'.join(path)}` cannot be known without running the app"
            hint = "The compiler needs it. Write it out in the call, as a literal or a constant."
            diagnostics.append(
                Diagnostic(Code.CONFIG, message, call.place.module.file, hint, (*call.place.anchor, *path))
            )
    # Also after an error, so that the same run can check the targets.
    listed = (
        tuple(one for one in targets if isinstance(one, str)) if isinstance(targets, list | tuple) else None
    )
    given = tuple(name for name, value in options.items() if value not in (None, False, {}))
    if options.get("background") == {}:  # on, with the defaults
        given += ("background",)
    if isinstance(server := options.get("server"), dict) and server.get("thread_ttl_seconds") is not None:
        given += ("server.thread_ttl_seconds",)
    if described(auth) is None:  # it is, or may be, a `Jwt`
        given += ("auth.jwt",)
    providers = tuple(filter(None, _providers(evaluator, call, diagnostics)))
    places, faults = read_places(options)
    diagnostics += (
        Diagnostic(Code.CONFIG, message, call.place.module.file, hint, (*call.place.anchor, *path))
        for path, message, hint in faults
    )
    if isinstance(auth, Called) and isinstance(auth.keywords.get("secret"), str) and auth.keywords["secret"]:
        # The secret is written out, so the line that a diagnostic would show may hold it.
        diagnostics = [each._replace(line=1, width=HIDDEN) for each in diagnostics]
    config = ir.Config(module.file, listed, env if isinstance(env, str) else None, given, providers, places)
    config = config._replace(sandbox=sandbox, is_open=call.open)
    return Outcome(_with_memory(config, options.get("memory", absent)), diagnostics)


def _fold_jwt(evaluator: Evaluator, call: Called, diagnostics: list[Diagnostic]) -> Jwt:
    """With `UNKNOWN` in the fields that are computed."""
    names = [field.name for field in fields(Jwt)]

    def check_names(options: Mapping[str, object]) -> list[Problem]:
        return [
            Problem(Code.CONFIG, (name,), f"`Jwt` has no option `{name}`", suggest(name, names))
            for name in options
            if name not in names
        ]

    given = fold_options(call, evaluator.budget)
    diagnostics += (faults := check_options(call, given, check_names, Code.CONFIG))
    # A misspelt or unnamed option may be the one that seems to be absent.
    values: dict[str, Any] = dict.fromkeys(names, UNKNOWN) if call.open or faults else {}
    values.update((name, given[name]) for name in names if name in given)
    return Jwt(**values)


def _providers(evaluator: Evaluator, call: Called, diagnostics: list[Diagnostic]) -> Iterator[str | None]:
    for path in (("summarization",), ("memory", "distill")):
        section: Value = call.keywords.get(path[0])
        for key in path[1:]:
            section = section.get(key) if isinstance(section, dict) else None
        if not isinstance(section, dict):
            continue
        if isinstance(name := section.get("provider"), str) and (named := provider_named(name)):
            yield named.id
        elif "model" in section:
            file, anchor = call.place.module.file, (*call.place.anchor, *path, "model")
            yield provider_of_model(evaluator, section["model"], file, anchor, diagnostics)


def _sandbox_class(settings: Value) -> str | None:
    provider = settings.get("provider") if isinstance(settings, dict) else None
    made_by = provider.function if isinstance(provider, Called) else None
    return made_by.last if isinstance(made_by, External) and made_by.package == "b4run" else None


def _with_memory(config: ir.Config, settings: object) -> ir.Config:
    if not isinstance(settings, dict):
        return config._replace(resolves_scope=settings is UNKNOWN)
    tools = (
        () if settings.get("enabled") is False else ("recall",) if settings.get("writes") == "off" else None
    )
    return config._replace(resolves_scope="resolve_scope" in settings, memory_tools=tools)
