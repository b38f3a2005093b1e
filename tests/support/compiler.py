"""The compiler called in-process, which is quicker than the command."""

from b4c.checks.targets import check_targets
from b4c.pipeline.cache import Cache
from b4c.pipeline.locate import locate_all
from b4c.pipeline.stages import compile_app
from b4c_targets.target import load_target

WORKFLOW = "def workflow(state: dict) -> dict:\n    return state\n"


def tool(name, signature="", doc="Do it."):
    return f'def {name}({signature}) -> str:\n    """{doc}"""\n    return "done"\n'


def diagnose(app, *targets):
    """(code, file) of each diagnostic."""
    return [(each.code.value, each.file) for each in diagnostics(app, *targets)]


def diagnostics(app, *targets):
    root = str(app.root)
    compiled, found = compile_app(root, Cache(root))
    return locate_all(root, [*found, *check_targets(compiled, targets)])


def ir_of(app):
    root = str(app.root)
    compiled, found = compile_app(root, Cache(root))
    assert [each for each in found if each.is_error] == []
    return compiled


def emitted(app, target="server"):
    """The bundle's files, as text or, for those that are copied, as the source's path."""
    files = load_target(target).emit(ir_of(app))
    return {path: each.decode() if isinstance(each, bytes) else each.path for path, each in files.items()}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
