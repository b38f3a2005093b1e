"""The relative paths that a file opens. They start at the server's working folder."""

import ast
import posixpath
import re
from collections.abc import Iterator

from b4c.analysis.report import Alters, PathUse, Unit

from .body import Body, Definition
from .timing import is_caught, is_never_run
from .wrappers import Wrappers

_TELLING = ("open", "read_", "Path", "Loader", "dir", "glob", "walk", "_file", "File", "load", "src/")
_UNKNOWN = "\0"  # stands for a part of a path that is computed
_MOST_STEPS = 100  # for one path: constants can double it at each step
_ERRORS = ("FileNotFoundError", "OSError", "IOError")
_PATHS = ("pathlib.Path", "pathlib.PurePath", "pathlib.PosixPath", "anyio.Path")
_JOINS = (*_PATHS, "os.path.join", "posixpath.join")
_SAME = ("builtins.str", "os.fspath", "os.path.abspath", "os.path.realpath", "os.path.normpath")
_OPENS = ("builtins.open", "io.open", "codecs.open", "gzip.open", "aiofiles.open", "anyio.open_file")
_DATABASES = ("sqlite3.connect", "aiosqlite.connect")  # each makes the file if it is missing
_PARSERS = ("configparser.ConfigParser", "configparser.RawConfigParser")
_LISTINGS = ("os.listdir", "os.scandir")
_LOADERS = re.compile(
    r"glob\.i?glob|os\.walk|shutil\.copy\w*|numpy\.load\w*|PIL\.Image\.open|(pandas|polars)\.(read|scan)_\w+"
    r"|(langchain\w*|jinja2)\.(.*\.)?(?!Package)(\w+Loader|from_file|from_template_file|load_prompt|load_local)"
    r"|(starlette|fastapi)\..*\.(StaticFiles|FileResponse|Jinja2Templates)|pypdf\.PdfReader"
    r"|openpyxl\.load_workbook|llama_index\..*\.SimpleDirectoryReader"
)
_KEYWORDS = re.compile(r"file\w*|\w*path\w*|directory|template_file|input_dir|src|top|fp|io")
_READS = ("read_text", "read_bytes", "open", "iterdir", "glob", "rglob")
_WRITES = ("write_text", "write_bytes", "touch", "mkdir")
_MAKERS = ("os.makedirs", "os.mkdir")
_TESTS = ("exists", "is_file", "is_dir", "os.path.exists", "os.path.isfile", "os.path.isdir")


def read_paths(body: Body, unit: Unit) -> Iterator[PathUse | Alters]:
    if not any(word in body.text for word in _TELLING):
        return
    wrappers = Wrappers(_opened)
    calls = [node for node in body.parents if isinstance(node, ast.Call)]
    tested = {_path(body, each) for call in calls if (each := _operand(body, call, _TESTS))}
    for call in calls:
        callee = body.resolve(call.func)
        if callee in ("os.chdir", "contextlib.chdir"):
            yield Alters("folder")
        if operand := _written(body, call):
            if path := _known_part(_path(body, operand)):
                yield PathUse(path, body.place(operand), writes=True)
            continue
        read = _read(body, call)
        for operand in [read] if read else wrappers.arguments(body, call):
            whole = _path(body, operand)
            if not (path := _known_part(whole)) or is_never_run(body, call):
                continue
            # Code that expects the file to be missing goes on without it, which is still worth a warning.
            is_expected = whole in tested or callee in _DATABASES or is_caught(body, call, _ERRORS)
            yield PathUse(path, body.place(operand), False, is_expected)


def _method(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else ""


def _first(call: ast.Call) -> ast.expr | None:
    named = (each.value for each in call.keywords if _KEYWORDS.fullmatch(each.arg or ""))
    return call.args[0] if call.args else next(named, None)


def _operand(body: Body, call: ast.Call, names: tuple[str, ...]) -> ast.expr | None:
    """The path that it acts on, if it calls one of these functions, or one of these methods of a `Path`."""
    if isinstance(callee := body.resolve(call.func), str):
        return _first(call) if callee in names else None
    return call.func.value if isinstance(call.func, ast.Attribute) and call.func.attr in names else None


def _written(body: Body, call: ast.Call) -> ast.expr | None:
    if operand := _operand(body, call, (*_OPENS, "open")):
        after = call.args[1:2] if operand is _first(call) else call.args[:1]
        modes = [*after, *(each.value for each in call.keywords if each.arg in ("mode", None))]
        return operand if any("r" not in (body.text_of(mode) or "") for mode in modes) else None
    return _operand(body, call, (*_WRITES, *_MAKERS))


def _read(body: Body, call: ast.Call) -> ast.expr | None:
    if isinstance(callee := body.resolve(call.func), str) and _LOADERS.fullmatch(callee):
        return _first(call)
    match call.func:
        case ast.Attribute(owner, "read") if isinstance(made := body.resolve(owner), Definition):
            if isinstance(made.node, ast.Call) and made.body.resolve(made.node.func) in _PARSERS:
                return _first(call)
    return _operand(body, call, (*_DATABASES, *_OPENS, *_LISTINGS, *_READS))


def _opened(body: Body, node: ast.AST) -> ast.AST | None:
    if not isinstance(node, ast.Call) or _written(body, node):
        return None
    match operand := _read(body, node):
        case ast.Call(callee, [inner]) if body.resolve(callee) in _PATHS:
            return inner
    return operand


def _known_part(path: str) -> str:
    """The whole path, or else the folder that it starts with. Empty if not below the working folder."""
    start, *rest = re.split(r"[\0*?]", path, maxsplit=1)
    known = posixpath.normpath(start.rpartition("/")[0] if rest else start)
    return "" if path.startswith("/") or known.split("/")[0] in (".", "..") else known


def _before(template: str, mark: str) -> str:
    return template.partition(mark)[0] + _UNKNOWN


def _path(home: Body, expression: ast.AST) -> str:
    steps = iter(range(_MOST_STEPS))

    def text(body: Body, node: ast.AST) -> str:
        found = body.resolve(node) if next(steps, None) is not None else None
        if not isinstance(found, Definition):
            return _UNKNOWN
        body = found.body
        match found.node:
            case ast.Constant(str(literal)):
                return literal[:1000]
            case ast.JoinedStr(parts):
                return "".join(text(body, each) for each in parts)
            case ast.FormattedValue(value, -1, None):
                return text(body, value)
            case ast.BinOp(left, ast.Add(), right):
                return text(body, left) + text(body, right)
            case ast.BinOp(left, ast.Mod()):
                return _before(text(body, left), "%")
            case ast.BinOp(left, ast.Div(), right):
                return posixpath.join(text(body, left), text(body, right))
            case ast.Call(callee, arguments):
                name = body.resolve(callee)
                if isinstance(callee, ast.Attribute) and callee.attr == "format":
                    return _before(text(body, callee.value), "{")
                if name in ("os.getcwd", "pathlib.Path.cwd"):
                    return "."
                if name in (*_JOINS, *_SAME):
                    return posixpath.join(".", *(text(body, each) for each in arguments)).removeprefix("./")
                if isinstance(callee, ast.Attribute) and callee.attr in ("joinpath", "resolve", "absolute"):
                    return posixpath.join(*(text(body, each) for each in (callee.value, *arguments)))
        return _UNKNOWN

    return text(home, expression)
