"""Whether the chosen targets exist, and can serve the app."""

from collections.abc import Iterator, Sequence

from b4c import ir
from b4c.checks.start.packages import check_packages
from b4c.diagnostics import Diagnostic
from b4c.names import CONFIG_FILE
from b4c_targets.requirements import has_own_demands, needed_by
from b4c_targets.target import Target, load_target, target_names
from b4run.contract.codes import Code
from b4run.contract.hints import suggest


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
    runtimes = {}
    for name in chosen_targets(app, asked):
        if name in known:
            target = load_target(name)
            yield from (*_check_features(app, name, target), *_check_pins(app, target), *target.check(app))
            runtimes[name] = {**target.runtime, **dict.fromkeys(target.hosted, "")}
    yield from check_packages(app, runtimes)


def _check_features(app: ir.App, name: str, target: Target) -> Iterator[Diagnostic]:
    refused, ignored = target.limits(app)
    options = (ir.Feature(option, CONFIG_FILE) for option in (app.config.options if app.config else ()))
    for feature, file in {
        *app.features,
        *options,
        *(each for route in app.routes for each in route.features),
    }:
        anchor = ("config", *feature.split(".")) if file == CONFIG_FILE else ()
        if feature in refused:
            message = f"the `{name}` target cannot serve `{feature}`"
            yield Diagnostic(Code.UNSUPPORTED, message, file, refused[feature], anchor)
        elif feature in ignored:
            message = f"`{feature}` has no effect on the `{name}` target"
            yield Diagnostic(Code.NO_EFFECT, message, file, ignored[feature], anchor)


def _check_pins(app: ir.App, target: Target) -> Iterator[Diagnostic]:
    if not has_own_demands(app.project):
        return
    from b4c_targets.conflicts import conflicts

    yield from conflicts(app.project, needed_by(app, target.runtime))
