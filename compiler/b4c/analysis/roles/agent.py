"""An `agent` entry: its options, its subagents, and the provider of its model."""

from collections.abc import Iterator

from b4c import ir
from b4c.analysis import known
from b4c.analysis.docstrings import encodable
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.options import check_options, fold_options
from b4c.analysis.syntax import nodes
from b4c.analysis.values import (
    AppClass,
    AppFunction,
    AppModule,
    Called,
    External,
    Member,
    Method,
    Missing,
    Value,
    described,
)
from b4c.diagnostics import Anchor, Diagnostic
from b4run.contract.codes import Code
from b4run.contract.providers import provider_named, provider_of_class, resolve_model
from b4run.contract.rules import check_agent
from b4run.contract.scope import names_by_key
from b4run.contract.shapes import UNKNOWN

from . import RoleResult
from .agent_models import check_model_options, model_limits

_LIST_PACKAGE = (
    "List the provider's package, such as `langchain-openai`, in the dependencies in pyproject.toml."
)


def analyze_agent(evaluator: Evaluator, module: nodes.Module, value: Value) -> RoleResult:
    if not (isinstance(value, Called) and is_agent(value)):
        return RoleResult(ir.Entry("agent", is_open=True), [_hidden(module.file, ("agent",))])
    options = fold_options(value, evaluator.budget)
    if value.open:
        options = dict.fromkeys(("model", "provider", "tools", "subagents"), UNKNOWN) | options
    diagnostics = check_options(value, options, check_agent, Code.AGENT_OPTION)

    model, named = options.get("model"), options.get("provider")
    maker = _maker(value.keywords.get("model"))
    provider = None
    if isinstance(model, str) and (named is not UNKNOWN or "provider" not in value.keywords):
        provider = _provider_of(model, named)
    elif isinstance(maker, Called):
        provider = _provider_of_instance(evaluator, maker)
    if model is UNKNOWN and provider is None and isinstance(named, str):
        provider = _provider_of("", named)

    own_class = isinstance(maker, Called) and isinstance(maker.function, AppClass)
    hidden = provider is None and UNKNOWN in (model, named) and not own_class
    if hidden and not any(diagnostic.is_error for diagnostic in diagnostics):
        diagnostics.append(_hidden(value.place.module.file, (*value.place.anchor, "model")))
    diagnostics += check_model_options(value, options, provider)
    description = options.get("description")
    entry = ir.Entry(
        "agent",
        encodable(description) if isinstance(description, str) else "",
        provider,
        call=_agent_call(evaluator, value),
        scope=tuple(
            (key, tuple(names)) for key, names in names_by_key(options.get("tools")).items() if names
        ),
        subagents=_read_registrations(evaluator, value, options.get("subagents"), diagnostics),
        registers="subagents" in value.keywords and bool(options["subagents"]),
        has_middleware=bool(options.get("agent_middleware")),
        fallback_providers=tuple(filter(None, _fallback_providers(evaluator, value, provider, diagnostics))),
        # An empty list or dict may be filled after the call.
        is_open=value.open or options.get("agent_middleware") == [] or options.get("subagents") == {},
        limits=tuple(model_limits(value, options, provider)),
    )
    return RoleResult(entry, diagnostics)


def _fallback_providers(
    evaluator: Evaluator, call: Called, own: str | None, diagnostics: list[Diagnostic]
) -> Iterator[str | None]:
    fallbacks = call.keywords.get("fallback")
    file, anchor = call.place.module.file, (*call.place.anchor, "fallback")
    if type(fallbacks) is list or type(fallbacks) is tuple:
        for index, model in enumerate(fallbacks):
            provider = provider_of_model(evaluator, model, file, (*anchor, str(index)), diagnostics)
            yield provider or (own if isinstance(model, str | Member) else None)
    elif fallbacks is not None and not described(fallbacks):
        diagnostics.append(_hidden(file, anchor)._replace(hint=_LIST_PACKAGE))


def provider_of_model(
    evaluator: Evaluator, model: Value, file: str, anchor: Anchor, diagnostics: list[Diagnostic]
) -> str | None:
    """For a model that is not an agent's, and so has no `provider=` beside it."""
    if isinstance(text := model.value if isinstance(model, Member) else model, str):
        return _provider_of(text, None)
    maker = _maker(model)
    provider = _provider_of_instance(evaluator, maker) if isinstance(maker, Called) else None
    own_class = isinstance(maker, Called) and isinstance(maker.function, AppClass)
    if not (provider or own_class or described(model)):
        diagnostics.append(_hidden(file, anchor)._replace(hint=_LIST_PACKAGE))
    return provider


def _hidden(file: str, anchor: Anchor) -> Diagnostic:
    hint = f"{_LIST_PACKAGE} Or, if the model is an id, pass `provider=` as a constant."
    return Diagnostic(
        Code.HIDDEN_PROVIDER,
        "the model's provider cannot be known without running the app",
        file,
        hint,
        anchor,
    )


def _maker(model: Value) -> Value:
    """`ChatOpenAI(...)`, out of `ChatOpenAI(...).with_retry()`."""
    while isinstance(model, Called) and isinstance(model.function, Method):
        model = model.function.of
    return model


def _provider_of(model: str, named: object) -> str | None:
    provider = resolve_model(model, named if isinstance(named, str) else None)[0]
    return provider.id if provider else None


def _provider_of_instance(evaluator: Evaluator, call: Called) -> str | None:
    if known.from_langchain(call.function, "init_chat_model") and not call.open:
        model = call.arguments[0] if call.arguments else call.keywords.get("model")
        named = call.keywords.get("model_provider")
        if isinstance(named, str):
            id = provider.id if (provider := provider_named(named)) else None
        else:
            id = _provider_of(model, None) if isinstance(model, str) and named is None else None
        # For Vertex AI it imports langchain-google-vertexai, which is not the package that b4c installs.
        return None if id == "google_vertexai" else id
    lineage = []
    if isinstance(call.function, External):
        lineage = [call.function.name]
    elif isinstance(call.function, AppClass):
        lineage = sorted(evaluator.classes.lineage(call.function).outside)
    uses_vertex = call.keywords.get("vertexai", bool({"project", "credentials"} & call.keywords.keys()))
    provider = provider_of_class(lineage, uses_vertex is True)
    return provider.id if provider else None


def is_agent(value: Value) -> bool:
    return isinstance(value, Called) and known.from_b4run(value.function, "Agent")


def _agent_call(evaluator: Evaluator, call: Called) -> ir.AgentCall:
    module, order, anchor, *_ = call.place
    is_whole = len(anchor) == 1 and evaluator.names.export(module, anchor[0]) is call
    return ir.AgentCall(module.file, anchor, order, is_whole)


def _read_registrations(
    evaluator: Evaluator, parent: Called, folded: object, diagnostics: list[Diagnostic]
) -> tuple[ir.Registration, ...]:
    if folded is UNKNOWN:
        return (ir.Registration(None, None),)
    given = parent.keywords.get("subagents")
    found = []
    for name, value in given.items() if isinstance(given, dict) else ():
        if not isinstance(name, str):
            continue
        call = _agent_call(evaluator, value) if isinstance(value, Called) and is_agent(value) else None
        found.append(ir.Registration(name, call))
        if why := _why_no_agent(value):
            message = f"the subagent {name!r} is no route's agent: {why}"
            hint = "Register the `agent` that another route's `index.py` exports."
            anchor = (*parent.place.anchor, "subagents", name)
            diagnostics.append(Diagnostic(Code.SUBAGENTS, message, parent.place.module.file, hint, anchor))
    return tuple(found)


def _why_no_agent(value: Value) -> str | None:
    """For what folding hides from the shared rules, which refuse the plain values."""
    if isinstance(value, Missing):
        return value.reason
    what = described(value) if isinstance(value, AppClass | AppFunction | AppModule) else None
    return f"it is {what}" if what else None
