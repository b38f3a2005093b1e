"""Writes `docs/reference/python-api.md`, from the signatures and docstrings that griffe reads in source."""

import re
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import griffe

from .public import PUBLIC, PUBLIC_MEMBERS, list_public_names

_SOURCES = [Path(__file__).parents[1] / folder for folder in ("compiler", "runtime")]
_PACKAGES = ("b4c", "b4run")
_FIXTURES = "b4c.testing.fixtures"
_OPERATIONS = "b4run.client.calls."  # the clients' methods are made from these functions
_DESCRIBED_BY_HAND = ("b4run.contract.codes.Code",)  # errors.md lists its members
_CODE_WIDTH = 88
_INTRODUCTION = """\
# Python API

This page is generated from the docstrings by `make generate`. To change it, edit the docstring.

A module's section lists the names that you can import from it. The next section has the types that their
signatures use, such as the keys of each setting. You need not import those: write a `TypedDict` as a plain
dictionary. [Compatibility](compatibility.md) says which changes a release may make."""

Annotation = str | griffe.Expr | None


@dataclass
class _Entry:
    name: str
    section: str
    definition: griffe.Object
    importable: bool
    heading: str = ""

    @property
    def link(self) -> str:
        return f"[`{self.name}`](#{_slug(self.heading)})"


class _Page:
    def __init__(self) -> None:
        loader = griffe.GriffeLoader(search_paths=_SOURCES, allow_inspection=False)
        for package in _PACKAGES:
            loader.load(package)
        self._modules = loader.modules_collection
        self._entries: dict[str, _Entry] = {}  # by the path of the definition
        self._exports: dict[str, list[tuple[str, _Entry]]] = {}
        self._described: dict[str, str] = {}  # the class under which each client operation stands

        for module in sorted(PUBLIC, key=lambda name: (name.startswith("b4c"), name)):
            self._exports[module] = [self._export(module, *each) for each in self._list_exports(module)]
        self._exports[_FIXTURES] = [
            self._export(_FIXTURES, name, function)
            for name, function in self._modules[_FIXTURES].functions.items()
            if not function.is_alias and any("fixture" in each.callable_path for each in function.decorators)
        ]
        for entry in list(self._entries.values()):
            self._add_reached_types(entry)
        self._choose_headings()

    def render(self) -> str:
        blocks = [_INTRODUCTION]
        for module, exports in self._exports.items():
            blocks.append("## Pytest fixtures" if module == _FIXTURES else f"## `{module}`")
            if module != _FIXTURES and not PUBLIC[module]:
                blocks += _render_prose(self._modules[module])
            if shared := [entry.link for _, entry in exports if entry.section != module]:
                blocks.append(_wrap(f"It also exports {', '.join(shared)}."))
            entries = [each for each in self._entries.values() if each.section == module]
            blocks += self._render_entries(each for each in entries if each.importable)
            if reached := [each for each in entries if not each.importable]:
                blocks += [f"## Types that `{module}` uses", *self._render_entries(reached)]
        return "\n\n".join(blocks) + "\n"

    def _list_exports(self, module: str) -> Iterator[tuple[str, griffe.Object]]:
        for name in list_public_names(module):
            member = self._modules[module].members[name]
            found = member.final_target if member.is_alias else member
            if found.is_module:  # such as `b4c.evals.gate`
                yield from ((f"{name}.{inner}", each) for inner, each in self._list_exports(found.path))
            else:
                yield name, found

    def _export(self, module: str, name: str, definition: griffe.Object) -> tuple[str, _Entry]:
        return name, self._entries.setdefault(definition.path, _Entry(name, module, definition, True))

    def _add_reached_types(self, entry: _Entry) -> None:
        for found in self._find_types(self._list_annotations(entry.definition)):
            if found.path not in self._entries:
                self._entries[found.path] = _Entry(found.name, entry.section, found, False)
                self._add_reached_types(self._entries[found.path])

    def _choose_headings(self) -> None:
        """Each gets an anchor of its own, since renderers number repeated anchors in different ways."""
        taken: Counter[str] = Counter(map(_slug, self._exports))
        for entry in self._entries.values():
            entry.heading = f"`{entry.name}`"
            if taken[_slug(entry.heading)]:
                kind = "function in " if entry.definition.is_function else ""
                home = entry.section if entry.importable else entry.definition.module.path
                entry.heading += f" ({kind}{home})"
            taken[_slug(entry.heading)] += 1

    def _resolve(self, path: str) -> griffe.Object | None:
        """None for a name from another package."""
        if path.partition(".")[0] not in _PACKAGES:
            return None
        try:
            found = self._modules[path]
            definition: griffe.Object = found.final_target if found.is_alias else found
        except (KeyError, griffe.AliasResolutionError):
            return None
        return definition

    def _find_types(self, annotations: Iterable[Annotation]) -> list[griffe.Object]:
        types = {}
        for annotation in annotations:
            for part in annotation.iterate(flat=True) if isinstance(annotation, griffe.Expr) else ():
                found = self._resolve(part.canonical_path) if isinstance(part, griffe.ExprName) else None
                if found and (found.is_class or _is_type_alias(found)) and found.name[0] != "_":
                    types[found.path] = found
        return [each for path, each in types.items() if path not in _DESCRIBED_BY_HAND]

    def _list_annotations(self, definition: griffe.Object) -> Iterator[Annotation]:
        definition = self._find_operation(definition) or definition
        if isinstance(definition, griffe.Class):
            for member in self._list_members(definition).values():
                yield from self._list_annotations(member)
        elif isinstance(definition, griffe.Function):
            for form in definition.overloads or [definition]:
                if definition.module.path != _FIXTURES:  # pytest gives a fixture its arguments
                    yield from (each.annotation for each in form.parameters)
                yield _find_return_type(form)
        elif isinstance(definition, griffe.Attribute):
            yield definition.value if _is_type_alias(definition) else definition.annotation

    def _find_operation(self, member: griffe.Object) -> griffe.Function | None:
        """The function behind a client's method, such as `wait = _call(calls.wait)`."""
        if isinstance(member, griffe.Attribute) and isinstance(member.value, griffe.ExprCall):
            for argument in member.value.arguments:
                if isinstance(argument, griffe.Expr) and argument.canonical_path.startswith(_OPERATIONS):
                    operation = self._resolve(argument.canonical_path)
                    return operation if isinstance(operation, griffe.Function) else None
        return None

    def _list_ancestors(self, owner: griffe.Class) -> list[griffe.Class]:
        """Those whose members are shown as its own, since they have no entry. It comes last itself."""
        hidden = [each for each in owner.mro() if not self._is_exported(each)]
        inherited = {each.path for base in owner.mro() if self._is_exported(base) for each in base.mro()}
        return [*(each for each in reversed(hidden) if each.path not in inherited), owner]

    def _is_exported(self, definition: griffe.Object) -> bool:
        return definition.path in self._entries and self._entries[definition.path].importable

    def _list_members(self, owner: griffe.Class) -> dict[str, griffe.Object]:
        members = {
            name: member
            for ancestor in self._list_ancestors(owner)
            for name, member in ancestor.members.items()
            if isinstance(member, griffe.Object) and name != "model_config"
            if not name.startswith("_") or name in ("__init__", "__call__")
        }
        if not self._is_exported(owner) and "dataclass" not in owner.labels:
            members.pop("__init__", None)  # b4c makes these objects, and an app only receives them
        return {name: members[name] for name in members if name in PUBLIC_MEMBERS.get(owner.name, members)}

    def _render_entries(self, entries: Iterable[_Entry]) -> Iterator[str]:
        # `AsyncClient` follows `Client`, which describes the methods of both.
        for entry in sorted(entries, key=lambda each: (each.name.removeprefix("Async"), len(each.name))):
            yield f"### {entry.heading}"
            yield from self._render_entry(entry)

    def _render_entry(self, entry: _Entry) -> Iterator[str]:
        definition = entry.definition
        if isinstance(definition, griffe.Class):
            yield from self._render_class(entry.name, definition)
        elif isinstance(definition, griffe.Function) and entry.section == _FIXTURES:
            yield from self._render_docstring(definition, self._list_annotations(definition))
        elif isinstance(definition, griffe.Function):
            yield _fence(_format_signature(each) for each in definition.overloads or [definition])
            yield from self._render_docstring(definition, self._list_annotations(definition))
        elif isinstance(definition, griffe.Attribute):
            typed = definition.annotation and not _is_type_alias(definition)
            rest = f": {definition.annotation}" if typed else f" = {definition.value}"
            if len(rest) > _CODE_WIDTH and not typed:  # a long union
                rest = " = (\n    " + str(definition.value).replace("] | ", "]\n    | ") + "\n)"
            yield _fence([entry.name + rest])
            yield from self._render_docstring(definition, self._list_annotations(definition))

    def _render_class(self, name: str, owner: griffe.Class) -> Iterator[str]:
        members = self._list_members(owner)
        constructor = members.pop("__init__", None)
        bases = [str(each) for each in owner.bases if not str(each).startswith("_")]
        bases += [f"{key}={value}" for key, value in owner.keywords.items()]
        lines = [f"class {name}({', '.join(bases)})" if bases else f"class {name}"]
        if isinstance(constructor, griffe.Function):
            lines.append(_format_signature(constructor, name))
        yield _fence(lines)
        written = constructor and "dataclass" not in owner.labels  # otherwise the fields have the links
        yield from _render_prose(owner)
        if constructor and written:
            yield from self._render_docstring(constructor, self._list_annotations(constructor))
        if exported := [self._entries[each.path].link for each in owner.mro() if self._is_exported(each)]:
            yield f"It also has the members of {exported[0]}."

        texts = {
            item.name: item.description
            for ancestor in self._list_ancestors(owner)
            for section in _parse_docstring(ancestor)
            if isinstance(section, griffe.DocstringSectionAttributes)
            for item in section.value
        }
        fields = [
            self._render_field(member, texts.pop(member.name, ""))
            for member in members.values()
            if isinstance(member, griffe.Attribute) and not self._find_operation(member)
        ]
        fields += [_render_item(f"`{key}`", text) for key, text in texts.items()]
        if fields:
            yield "\n".join(fields)
        yield from self._render_methods(name, members)

    def _render_field(self, field: griffe.Attribute, text: str) -> str:
        details = [f"`{field.annotation}`"] if field.annotation else []
        has_default = field.value is not None and "class-attribute" in field.labels
        if has_default and not str(field.value).startswith(("_", "field(", "Field(")):
            details.append(f"default `{field.value}`")
        label = f"`{field.name}`" + (f" ({', '.join(details)})" if details else "")
        own_text = field.docstring.value if field.docstring else ""
        return _render_item(label, f"{text or own_text} {self._link_types([field.annotation])}")

    def _render_methods(self, owner: str, members: dict[str, griffe.Object]) -> Iterator[str]:
        repeated: dict[str, list[str]] = {}
        methods: list[str] = []
        for name, member in members.items():
            method = self._find_operation(member) or member
            if not isinstance(method, griffe.Function):
                continue
            if method is not member and self._described.setdefault(method.path, owner) != owner:
                repeated.setdefault(self._described[method.path], []).append(f"`{name}`")
                continue
            maker = str(getattr(member, "value", ""))  # such as `_async_events(calls.stream)`
            prefix = "async def" if maker.startswith("_async_call") else None
            stream = "AsyncGenerator[Event]" if maker.startswith("_async") else "Generator[Event]"
            returns = stream if "_events(" in maker else None
            forms = method.overloads or [method]
            methods.append(f"#### `{owner}.{name}`")
            methods.append(_fence(_format_signature(each, name, prefix, returns) for each in forms))
            methods += self._render_docstring(method, self._list_annotations(method))
        for first, names in repeated.items():
            yield _wrap(f"These methods take the same arguments as those of `{first}`: {', '.join(names)}.")
        yield from methods

    def _render_docstring(self, definition: griffe.Object, types: Iterable[Annotation]) -> Iterator[str]:
        yield from _render_prose(definition)
        if links := self._link_types(types):
            yield _wrap(links)

    def _link_types(self, annotations: Iterable[Annotation]) -> str:
        links = [self._entries[each.path].link for each in self._find_types(annotations)]
        return f"See {', '.join(links)}." if links else ""


def render_page() -> str:
    return _Page().render()


def _is_type_alias(definition: griffe.Object) -> bool:
    if not isinstance(definition, griffe.Attribute) or not (
        definition.parent and definition.parent.is_module
    ):
        return False
    return bool(re.match("[A-Z].*[a-z]", definition.name)) and not isinstance(
        definition.value, griffe.ExprCall
    )


def _find_return_type(function: griffe.Function) -> Annotation:
    """A client's method returns the `T` of its operation's `Call[T]`."""
    if function.path.startswith(_OPERATIONS):
        return function.returns.slice if isinstance(function.returns, griffe.ExprSubscript) else None
    return function.returns


def _format_signature(
    function: griffe.Function, name: str | None = None, prefix: str | None = None, returns: str | None = None
) -> str:
    kinds = griffe.ParameterKind
    parameters = [each for each in function.parameters if not re.fullmatch(r"self|cls|_\w+", each.name)]
    words: list[str] = []
    for each in parameters:
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(each.kind or kinds.keyword_only, "")
        if each.kind is kinds.keyword_only and not any(word.startswith("*") for word in words):
            words.append("*")
        word = stars + each.name + (f": {each.annotation}" if each.annotation else "")
        if each.default is not None and not stars:
            word += " = ..." if str(each.default).startswith("_") else f" = {each.default}"
        words.append(word)
    if positional := sum(each.kind is kinds.positional_only for each in parameters):
        words.insert(positional, "/")
    if function.name == "__init__":
        head, tail = f"{name}(", ")"
    else:
        head = f"{prefix or ('async def' if 'async' in function.labels else 'def')} {name or function.name}("
        result = returns or _find_return_type(function)
        tail = f") -> {result}" if result else ")"
        for decorator in map(str, (each.value for each in function.decorators)):
            if decorator.endswith(("classmethod", "staticmethod", "contextmanager")):
                head = f"@{decorator}\n{head}"
    if len(line := head + ", ".join(words) + tail) <= _CODE_WIDTH:
        return line
    return "\n".join([head, *(f"    {word}," for word in words), tail])


def _parse_docstring(definition: griffe.Object) -> list[griffe.DocstringSection]:
    return griffe.parse_google(definition.docstring, warnings=False) if definition.docstring else []


def _render_prose(definition: griffe.Object) -> Iterator[str]:
    """All of a docstring but a class's `Attributes:`, which stand with their types."""
    for section in _parse_docstring(definition):
        if isinstance(section, griffe.DocstringSectionText):
            yield section.value
        elif isinstance(section, griffe.DocstringSectionAdmonition):
            yield f"{section.title}:\n\n{section.value.contents}"
        elif isinstance(section, griffe.DocstringSectionExamples):
            for kind, text in section.value:
                yield text if kind is griffe.DocstringSectionKind.text else _fence([text])
        elif not (isinstance(section, griffe.DocstringSectionAttributes) and definition.is_class):
            title = section.kind.value.capitalize()
            if title in ("Returns", "Yields"):
                yield _wrap(f"{title}: {' '.join(item.description for item in section.value)}")
                continue
            yield f"{title}:"
            yield "\n".join(
                _render_item(f"`{getattr(item, 'name', item.annotation)}`", item.description)
                for item in section.value
            )


def _render_item(label: str, text: str) -> str:
    return _wrap(f"- {label}: {text}" if text.strip() else f"- {label}", indent="  ")


def _wrap(text: str, indent: str = "") -> str:
    # A space before a character that could start a Markdown block, or inside code, is no place to break.
    joined = re.sub(
        r"`[^`]+`| (?=[-+*>#|]|\d+[.)] )", lambda m: m[0].replace(" ", "\0"), " ".join(text.split())
    )
    wrapped = textwrap.fill(
        joined, 120, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return wrapped.replace("\0", " ")


def _fence(lines: Iterable[str]) -> str:
    return "\n".join(["```python", *lines, "```"])


def _slug(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(render_page(), "utf-8")
