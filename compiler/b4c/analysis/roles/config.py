"""`b4_config.py`."""

import posixpath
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
from b4c.names import SOURCE_ROOT, WORKSPACE, Places, is_importable, is_within, parent, root_name
from b4run.api.auth import Jwt
from b4run.api.config_rules import check_config
from b4run.api.sandbox_rules import check_built_in_lists
from b4run.contract.codes import Code
from b4run.contract.hints import suggest
from b4run.contract.providers import provider_named
from b4run.contract.shapes import UNKNOWN, Fault, Problem

from . import RoleResult, refuse, refuse_missing
from .agent import provider_of_model

_FOLDERS = ("app_dir", "tools_dir", "server_dir")
_LISTS = ("include", "data_files")
_OPTIONS = (*_FOLDERS, *_LISTS)


def analyze_config(evaluator: Evaluator, module: nodes.Module) -> RoleResult:
    call = evaluator.names.export(module, "config")
    if isinstance(call, Missing):
        return refuse_missing(Code.CONFIG, module, call, "config", nodes.FunctionCall, "config = Config()")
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
    needed = {("env",): env, ("build", "targets"): targets} | {
        (name,): options.get(name) for name in _OPTIONS
    }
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
    if options.get("webhooks") in ([], ()):
        given = tuple(name for name in given if name != "webhooks")
    if options.get("background") == {}:  # on, with the defaults
        given += ("background",)
    if isinstance(server := options.get("server"), dict) and server.get("thread_ttl_seconds") is not None:
        given += ("server.thread_ttl_seconds",)
    given += _auth_kinds(auth)
    providers = tuple(filter(None, _providers(evaluator, call, diagnostics)))
    places, faults = _read_places(options)
    diagnostics += (
        Diagnostic(Code.CONFIG, message, call.place.module.file, hint, (*call.place.anchor, *path))
        for path, message, hint in faults
    )
    secret = auth.keywords.get("secret") if isinstance(auth, Called) else None
    if (isinstance(secret, str) and secret) or _has_text(options.get("webhooks")):
        # A secret or a webhook's URL is written out, so the line that a diagnostic would show may hold it.
        diagnostics = [each._replace(line=1, width=HIDDEN) for each in diagnostics]
    config = ir.Config(module.file, listed, env if isinstance(env, str) else None, given, providers, places)
    # An option that is written out as empty may be filled after the call.
    has_blank = any(value == {} for name, value in options.items() if name != "background")
    config = config._replace(sandbox=sandbox, is_open=call.open or has_blank)
    if isinstance(ids := options.get("graph_ids"), dict):
        pairs = ((id, key) for id, key in ids.items() if isinstance(id, str) and isinstance(key, str))
        config = config._replace(graph_ids=tuple(pairs))
    embed = options.get("graph_store")
    for key in ("index", "embed"):
        embed = embed.get(key) if isinstance(embed, dict) else None
    if isinstance(embed, str):
        name = embed.partition(":")[0]
        config = config._replace(embedder=named.id if (named := provider_named(name)) else name)
    return RoleResult(_with_memory(config, options.get("memory", absent)), diagnostics)


def _has_text(webhooks: object) -> bool:
    if isinstance(webhooks, dict):
        return any(_has_text(each) for name, each in webhooks.items() if name != "events")
    return any(map(_has_text, webhooks)) if isinstance(webhooks, list | tuple) else isinstance(webhooks, str)


def _auth_kinds(auth: Value) -> tuple[str, ...]:
    """Whether it may be a `Jwt`, and whether a `langgraph_sdk.Auth`."""
    made_by = auth.function if isinstance(auth, Called) else None
    if isinstance(made_by, External) and (made_by.package, made_by.last) == ("langgraph_sdk", "Auth"):
        return ("auth.sdk",)
    if isinstance(auth, Called) and known.from_b4run(auth.function, "Jwt"):
        return ("auth.jwt",)
    return () if described(auth) else ("auth.jwt", "auth.sdk")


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


def _read_places(options: Mapping[str, object]) -> tuple[Places, list[Fault]]:
    """Reads the options that say where files are. If any is wrong, the defaults are used.

    A value of the wrong type is another rule's to report.
    """
    folders = {name: _path(value) for name in _FOLDERS if isinstance(value := options.get(name), str)}
    include, data = (_paths(options.get(name)) for name in _LISTS)
    if SOURCE_ROOT not in include:  # what lies directly in it is at the top level already
        include = tuple(path for path in include if parent(path) != SOURCE_ROOT)
    places = Places(**folders, include=include, data_files=data)
    faults = list(_faults(places))
    return Places() if faults else places, faults


def _paths(listed: object) -> tuple[str, ...]:
    given = listed if isinstance(listed, list | tuple) else ()
    return tuple(sorted({_path(each) for each in given if isinstance(each, str)}))


def _path(text: str) -> str:
    return posixpath.normpath(text.strip().replace("\\", "/"))


def _faults(places: Places) -> Iterator[Fault]:
    given = [("app_dir", places.app_dir), ("tools_dir", places.tools_dir)]
    listed = [(option, path) for option in _LISTS for path in getattr(places, option)]
    unusable = [
        ((option,), f"`{option}` cannot be {path!r}", hint)
        for option, path in (*given, ("server_dir", places.server_dir), *listed)
        if (hint := _why_not(option, path, places))
    ]
    if unusable:
        yield from unusable
        return
    if is_within(places.app_dir, places.tools_dir):
        yield ("tools_dir",), "`tools_dir` holds the routes", "Give the shared tools a folder of their own."
    names: dict[str, str] = {}
    for root in (*places.roots, *places.nested):
        option = next((name for name, path in given if path == root), "include")
        if (other := names.setdefault(root_name(root), root)) != root:
            message = f"`{root}` and `{other}` would both be imported as `{root_name(root)}`"
            yield (option,), message, "Rename one of them."
        elif root not in places.nested and (outer := _holder(parent(root), places)):
            yield (option,), f"`{root}` lies inside `{outer}`, which is bundled whole", "List only that one."


def _holder(path: str, places: Places) -> str | None:
    return next((each for each in places.roots if is_within(path, each)), None)


def _why_not(option: str, path: str, places: Places) -> str | None:
    steps = [step for step in path.split("/") if step != ".."]
    if path.startswith("/") or not path.isprintable():
        return "Write a path from the app's root, so that the build is the same on every machine."
    if option == "server_dir":
        is_package = is_within(path, SOURCE_ROOT) and all(map(is_importable, steps))
        return None if is_package else f"Name a package in `{SOURCE_ROOT}`, such as `{SOURCE_ROOT}/hosting`."
    if not steps or path == "." or (path == SOURCE_ROOT and option in _FOLDERS):
        return "Name a folder inside it."
    if any(step.startswith(".") for step in steps) or is_within(path, WORKSPACE):
        return f"Hidden folders and `{WORKSPACE}` hold no sources."
    if option == "data_files":
        if is_within(path, SOURCE_ROOT) or _holder(path, places):
            return "It is bundled already, with the code around it."
        if path.endswith(".py") or any(is_within(each, path) for each in places.roots):
            return "List code in `include`."
        return "Data files must lie inside the app." if path.startswith("..") else None
    if option != "include":
        return "The routes and tools must lie inside the app." if path.startswith("..") else None
    if is_within(path, SOURCE_ROOT) and not places.keeps_src:
        dotted = ".".join(steps[1:]).removesuffix(".py")
        return f"All of `{SOURCE_ROOT}` is bundled. Remove this, and import it as `{dotted}`."
    name = steps[-1].removesuffix(".py") if path.endswith(".py") else steps[-1].replace("-", "_")
    if not is_importable(name):
        return "Name a package's folder, or a module's file, as an import statement would spell it."
    return None
