"""Reads a route's skills."""

from collections.abc import Iterable, Iterator

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4c.discovery.texts import SKILL_LIMIT, read_text
from b4c.discovery.tree import Tree
from b4c.markers.front_matter import FrontMatterField, Malformed, parse_front_matter
from b4c.names import parent
from b4run.contract.codes import Code
from b4run.contract.hints import closest

_SHAPE_HINT = "Start the file with three lines: `---`, `description: When to use it.` and `---`."


def read_skills(
    root: str, tree: Tree, files: Iterable[str], diagnostics: list[Diagnostic]
) -> tuple[ir.Skill, ...]:
    """The sound ones, by name."""
    skills: dict[str, ir.Skill] = {}
    for file in files:
        if (text := read_text(root, file, SKILL_LIMIT, Code.MARKER, diagnostics)) is None:
            continue
        try:
            fields, start, body = parse_front_matter(text)
        except Malformed as fault:
            diagnostics.append(Diagnostic(Code.MARKER, fault.message, file, _SHAPE_HINT, line=fault.line))
            continue
        if problems := list(_check_fields(fields, file, start)):
            diagnostics += problems
            continue
        named = fields.get("name", FrontMatterField("", start))
        name = _text(named) or parent(file).rpartition("/")[2]
        others = tuple(sorted(path for path in _files_in(tree, parent(file)) if path != file))
        skill = ir.Skill(name, file, _text(fields["description"]), body, others)
        if (other := skills.setdefault(name, skill)) is not skill:
            message = f"duplicate skill name: this and `{other.file}` are both {name!r}"
            hint = "Give one of them another `name` in its front matter."
            diagnostics.append(Diagnostic(Code.MARKER, message, file, hint, line=named.line))
    return tuple(skills[name] for name in sorted(skills))


def _text(field: FrontMatterField) -> str:
    """On one line, for the list in the prompt. An escape in YAML can spell half a surrogate pair."""
    return " ".join((field.text or "").split()).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _check_fields(fields: dict[str, FrontMatterField], file: str, start: int) -> Iterator[Diagnostic]:
    for key in ("name", "description"):
        if key in fields and fields[key].text is None:
            message = f"the skill's `{key}` is not text"
            yield Diagnostic(Code.MARKER, message, file, "Put it in quotes.", line=fields[key].line)
    description = fields.get("description", FrontMatterField("", start))
    if description.text is not None and not _text(description):
        hint = "Add one. It is all that the model sees when it chooses a skill."
        if near := closest("description", fields.keys() - {"description"}):
            hint = f"Did you mean `description` where it says `{near}`?"
        yield Diagnostic(Code.MARKER, "the skill has no `description`", file, hint, line=description.line)


def _files_in(tree: Tree, top: str) -> Iterator[str]:
    pending = [top]
    while pending:
        folder = pending.pop()
        yield from (f"{folder}/{name}" for name in tree.folders[folder].files)
        pending += (f"{folder}/{name}" for name in tree.folders[folder].folders)
