"""Whether the chosen targets exist, and can serve the app."""

from collections.abc import Iterator, Sequence

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4c.names import CONFIG_FILE
from b4c_targets.requirements import needed_by
from b4c_targets.target import Target, load_target, target_names
from b4run.contract.codes import Code
from b4run.contract.hints import suggest

# Conventions that no target serves yet. Leaving out a gate would open what it guards, so that is an error.
_UNSERVED_GATES = ("middleware", "thread_access")
_UNSERVED = (
    *("lifespan", "memory", "schedule", "toolsets"),
    *("planning", "route_memory", "skills", "subagents", "workspace"),
)


def chosen_targets(app: ir.App, asked: Sequence[str]) -> tuple[str, ...]:
    configured = app.config.targets if app.config else None
    return tuple(dict.fromkeys(asked or configured or ("server",)))


def check_targets(app: ir.App, asked: Sequence[str]) -> Iterator[Diagnostic]:
    known = target_names()
    for name in (app.config and app.config.targets) or ():
        if name not in known:
            anchor = ("config", "build", "targets", name)
            hint = suggest(name, known)
            yield Diagnostic(Code.UNKNOWN_TARGET, f"there is no target {name!r}", CONFIG_FILE, hint, anchor)
    features = {*app.features, *(feature for route in app.routes for feature in route.features)}
    for feature in features:
        if feature.name in _UNSERVED:
            message = f"this version of b4c does not serve `{feature.name}`"
            yield Diagnostic(Code.NO_EFFECT, message, feature.file, "The app runs without it.")
    gate_hint = "This version of b4c cannot enforce it. Guard the server from outside, and remove the file."
    for name in chosen_targets(app, asked):
        if name not in known:
            continue
        target = load_target(name)
        refusals = {**dict.fromkeys(_UNSERVED_GATES, gate_hint), **target.refusals(app)}
        for feature in features:
            if feature.name in refusals:
                message = f"the `{name}` target cannot serve `{feature.name}`"
                yield Diagnostic(Code.UNSUPPORTED, message, feature.file, refusals[feature.name])
        yield from _check_pins(app, target)


def _check_pins(app: ir.App, target: Target) -> Iterator[Diagnostic]:
    if not (app.project.dependencies or app.project.constraints or app.project.locked):
        return
    from b4c_targets.pins import conflicts

    needed = needed_by(app, target.runtime)
    for file, package, version in conflicts(app.project, needed):
        message = f"`{package}` is pinned to {version}, but a bundle needs {needed[package]}"
        hint = f"Run `uv lock --upgrade-package {package}`." if file == "uv.lock" else "Change the pin."
        near = f'name = "{package}"' if file == "uv.lock" else package
        yield Diagnostic(Code.PROJECT_FILE, message, file, hint, (near,))
