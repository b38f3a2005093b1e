"""`plan.md` and skills, as people and their editors write them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from b4c.markers.front_matter import Malformed, parse_front_matter
from b4c.markers.plans import parse_plan
from tests.support.apps import agent
from tests.support.compiler import WORKFLOW, diagnose, diagnostics, emitted, ir_of

ROUTE = {"src/app/a/index.py": agent()}
SKILL = "src/app/a/skills/s/SKILL.md"
SOUND = "---\ndescription: d\n---\n"


def test_a_plan_is_its_checklist():
    text = (
        "# Plan\n- [ ] a\n\t* [x] b  \n    + [X] c\n12. [ ] d\n3) [ ] e\n- [ ]\n- [ ]  \n- plain\n[ ] no\n"
        "````md\n- [ ] no\n```\n- [ ] no\n````\n~~~\n- [ ] no\n~~~\n```code``` in a line\n- [ ] f"
    )
    todos = parse_plan(text, "plan.md", [])
    assert [todo.content for todo in todos] == list("abcdef")
    assert [todo.content for todo in todos if todo.status == "completed"] == ["b", "c"]


def test_wrapped_steps_comments_and_notes():
    text = (
        "- [\xa0] Find\n  the order\n  - a note\n    that wraps\n<!--\n- [ ] no\n-->\n<!-- - [ ] no -->\n"
        "- [x] Answer\nProse\n- [x](https://example.com)\n[1] A source\n[a]: b\n- [ ]\n"
    )
    found = []
    assert parse_plan(text, "plan.md", found) == (("Find the order", "pending"), ("Answer", "completed"))
    assert found == []


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("- [ ] a <!-- why -->\n<!-- c --> - [ ] b", ["a", "b"]),
        ("- [ ] a <!-- was:\n- [ ] no\n-->\n- [ ] b", ["a", "b"]),
        ("- [ ] Strip `<!--` marks\n- [ ] b", ["Strip `<!--` marks", "b"]),
        ("- [ ]\n  a\n- [ ] See\n\t#12", ["a", "See #12"]),
        ("  - [ ] a\n  Prose\n- [ ] b\n  ---", ["a", "b"]),
        ("Prose\n\n* * *\n", []),
    ],
)
def test_a_step_has_its_own_text_and_no_other(text, steps):
    found = []
    assert [each.content for each in parse_plan(text, "plan.md", found)] == steps
    assert found == []


@pytest.mark.parametrize(
    "line",
    [
        "- [] b",
        "-[ ] b",
        "[ ] b",
        "• [x] b",
        "☐ b",
        "- [~] b",
        "- [ x] b",
        "- [ ]b",
        "> - [ ] b",
        r"- \[ \] b",
        "- **[ ] b**",
        "## [ ] b",
        "a. [ ] b",
        "1.1 [ ] b",
        "- - [ ] b",
        "\ufeff- [ ] b",
        "<!-- never closed\n- [ ] b",
        "```\n- [ ] b",
    ],
)
def test_a_step_in_another_style_is_not_dropped_in_silence(line):
    found = []
    assert parse_plan(f"- [ ] a\n{line}\n", "plan.md", found) == (("a", "pending"),)
    assert [(each.code, each.line) for each in found] == [("B4_W1103", 2)]


def test_a_plan_that_is_a_plain_list_gets_a_warning(make_app):
    found = diagnostics(make_app({**ROUTE, "src/app/a/plan.md": b"# Plan\n1. a\n2. b\n"}))
    assert [(each.code, each.file, each.line) for each in found] == [("B4_W1103", "src/app/a/plan.md", 2)]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_refused(make_app, encoding):
    text = "- [ ] café" if encoding == "cp1252" else "- [ ] a"
    files = dict.fromkeys(("src/app/a/memory.md", "src/app/a/plan.md", SKILL), text.encode(encoding))
    found = diagnostics(make_app(ROUTE | files))
    assert {each.file: each.hint for each in found} == dict.fromkeys(files, "Save it as UTF-8.")


def test_workspace_notes_in_another_letter_case_get_a_warning(make_app):
    assert diagnose(make_app({**ROUTE, "workspace/Agents.md": "x"})) == [("B4_W1103", "workspace/Agents.md")]


def test_a_skills_keys_have_any_letter_case(make_app):
    text = b"---\nName: other # a note\nDESCRIPTION : d\n---\n"
    (skill,) = ir_of(make_app({**ROUTE, SKILL: text})).routes[0].skills
    assert (skill.name, skill.description) == ("other", "d")


def test_an_empty_plan_and_an_empty_workspace_count(make_app):
    app = make_app({**ROUTE, "src/app/a/plan.md": ""})
    (app.root / "workspace").mkdir()
    manifest = emitted(app)["b4_manifest.py"]
    assert "plan=[]," in manifest and 'workspace=spec.beside(__file__, "workspace")' in manifest


@pytest.mark.parametrize(
    ("front", "description"),
    [
        ("description: Use for: billing #1, it's so", "Use for: billing #1, it's so"),
        ("description:no space", "no space"),
        ('description: "a: \\"b\\"" # note', 'a: "b"'),
        ('description: "Refunds" and more', '"Refunds" and more'),
        ("description: 'one\n  two'", "one two"),
        ("description: >-\n  one\n\n  two: 2\nlicense: MIT", "one two: 2"),
        ("description: |\n  one\n  # two", "one # two"),
        ("description: one:\n  two: it's\n\n\nmetadata:\n  a: [1, 2]", "one: two: it's"),
        ("description:\n  on the next line", "on the next line"),
        ("description: [Beta] refunds", "[Beta] refunds"),
        ("description: *Always* use `this`", "*Always* use `this`"),
        ("description: 2024", "2024"),
        ("# a comment\nallowed-tools:\n- Bash\ndescription: yes", "yes"),
        ("title: &t shared\ndescription: *t", "shared"),
        ("hint: [a] [b]\ndescription: d", "d"),
    ],
)
def test_both_dialects(make_app, front, description):
    (skill,) = ir_of(make_app({**ROUTE, SKILL: f"---\n{front}\n---\nBody".encode()})).routes[0].skills
    assert (skill.name, skill.description, skill.body) == ("s", description, "Body")


def test_as_windows_saves_it(make_app):
    text = "\ufeff\r\n--- \r\nname: other\r\ndescription: d\r\n---\r\n\r\nOne\r\n---\r\nTwo\r\n"
    files = {SKILL: text.encode(), "src/app/a/plan.md": "\ufeff- [x] a\r\n".encode()}
    (route,) = ir_of(make_app(ROUTE | files)).routes
    assert [(each.name, each.body) for each in route.skills] == [("other", "One\n---\nTwo")]
    assert route.plan == (("a", "completed"),)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("", 1),
        ("\nBody", 2),
        ("---\ndescription: d\n", 1),
        ("---\n---\n", 1),
        ("---\nname: n\ndescription:\n---\n", 3),
        ("---\nname: n\ndescription: [a, b]\n---\n", 3),
        ('---\nname: n\ndescription: "open\n---\n', 3),
        ("---\ndescription: d\n\nno colon\n---\n", 4),
        ("---\n- a\n---\n", 2),
        ("---\ndescription: d\ndescription: e\n---\n", 3),
        ("---\nname: n\ndescription: \x07\n---\n", 3),
        ("---\ndescription: d\nx: " + "[" * 5000 + "]" * 5000 + "\n---\n", 3),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_malformed(make_app, text, line):
    found = diagnostics(make_app({**ROUTE, SKILL: text.encode()}))
    assert [(each.code, each.file, each.line) for each in found] == [("B4_E1112", SKILL, line)]


def test_aliases_are_never_expanded():
    layers = "".join(f"k{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(50))
    fields = parse_front_matter(f"---\nk0: &a0 x\n{layers}description: d\n---\n").fields
    assert fields["description"] == ("d", 53)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from([*"\n\n \t:#'\"[]{}&*!|>-?%\\a\x85", "name: ", "\\U99999999", "---"])))
def test_any_front_matter_is_read_or_refused(pieces):
    text = "---\n" + "".join(pieces) + "\n---\n"
    try:
        line = parse_front_matter(text).line
    except Malformed as fault:
        line = fault.line
    assert line >= 1


def test_a_skills_folder_is_data(make_app):
    others = ["broken.py", "evals/x.json", "scripts/test_x.py", "tests/conftest.py"]
    app = make_app({**ROUTE, SKILL: SOUND} | {f"src/app/a/skills/s/{name}": "def (" for name in others})
    files = emitted(app)
    assert diagnose(app) == []
    assert sorted(path for path in files if "/skills/" in path) == [
        f"app/a/skills/s/{name}" for name in ("SKILL.md", *others)
    ]


def test_folders_that_are_no_skills(make_app):
    app = make_app({
        **ROUTE,
        "src/app/a/skills/two words/SKILL.md": SOUND,
        "src/app/a/skills/notes/README.md": "",
        "src/app/b/index.py": WORKFLOW,
        "src/app/b/skills/list/index.py": WORKFLOW,
    })  # fmt: skip
    assert diagnose(app) == [
        ("B4_W1103", "src/app/a/skills/notes"),
        ("B4_W1103", "src/app/a/skills/two words/SKILL.md"),
    ]
    assert [(route.id, route.features) for route in ir_of(app).routes] == [
        (id, ()) for id in ("/a", "/b", "/b/skills/list")
    ]


@pytest.mark.parametrize(
    "name",
    [
        *(f"src/app/a/{each}" for each in ("plan.md.txt", "Memory.md.TXT", "state.py.txt", "tools/t.py.txt")),
        *("b4_config.py.txt", "pyproject.toml.txt", ".env.txt", "workspace/AGENTS.md.txt"),
    ],
)
def test_a_file_saved_with_txt_added_is_reported(make_app, name):
    (found,) = diagnostics(make_app(ROUTE | {name: "x"}))
    assert (found.code.name, found.file) == ("NO_EFFECT", name)


def test_the_report_of_a_misnamed_env_file_shows_none_of_it(make_app):
    done = make_app(ROUTE | {".env.txt": "KEY=hunter2\n"}).b4c("check")
    assert ".env.txt" in done.stderr and "hunter2" not in done.stderr + done.stdout
