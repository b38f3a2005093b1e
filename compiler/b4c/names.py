"""How an app's paths become names in a bundle. Every such rule lives here."""

import keyword
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

SOURCE_ROOT = "src"
APP_DIR = "src/app"
TOOLS_DIR = "src/tools"
CONFIG_FILE = "b4_config.py"
LANGGRAPH_FILE = "langgraph.json"
ENV_EXAMPLE = ".env.example"
WORKSPACE = "workspace"

SegmentKind = Literal["plain", "group", "one", "rest", "optional_rest"]
_SEGMENTS: tuple[tuple[SegmentKind, re.Pattern[str]], ...] = (
    # `#` separates the id from the kind in a route's key.
    ("plain", re.compile(r"([^\[(#\x00-\x1f][^\[\]#\x00-\x1f]*)")),
    ("group", re.compile(r"\(([^()]+)\)")),
    ("one", re.compile(r"\[([\w-]+)\]")),
    ("rest", re.compile(r"\[\.\.\.([\w-]+)\]")),
    ("optional_rest", re.compile(r"\[\[\.\.\.([\w-]+)\]\]")),
)
_PREFIXES = {"group": "_group_", "one": "_param_", "rest": "_rest_", "optional_rest": "_optional_"}


def is_importable(name: str) -> bool:
    # Python normalises the names in an import statement, and then looks for exactly those on disk.
    return name.isidentifier() and not keyword.iskeyword(name) and unicodedata.is_normalized("NFKC", name)


@cache
def identifier(name: str) -> str:
    """`name` if an import statement can spell it. Else `get-it` is `get_it`, and `class` is `class_`."""
    if is_importable(name):
        return name
    spelled = "".join(c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", name))
    if keyword.iskeyword(spelled):
        return spelled + "_"
    return spelled if spelled.isidentifier() else "_" + spelled


class Segment(NamedTuple):
    kind: SegmentKind
    name: str


def segment(folder: str) -> Segment | None:
    """What a folder's name means in a route id. None if it is malformed."""
    for kind, pattern in _SEGMENTS:
        if match := pattern.fullmatch(folder):
            return Segment(kind, match[1])
    return None


def package_name(folder: str) -> str:
    """The name in a bundle of a folder that leads to a route: `[id]` is `_param_id`."""
    parsed = segment(folder)
    if parsed is None or parsed.kind == "plain":
        return identifier(folder)
    return identifier(_PREFIXES[parsed.kind] + parsed.name)


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def root_name(path: str) -> str:
    """The import name of a folder or module that lies outside `src`."""
    return package_name(path.rpartition("/")[2].removesuffix(".py"))


class Places(NamedTuple):
    """Where an app keeps its sources."""

    app_dir: str = APP_DIR
    tools_dir: str = TOOLS_DIR
    include: tuple[str, ...] = ()
    data_files: tuple[str, ...] = ()
    server_dir: str = SOURCE_ROOT

    @property
    def keeps_src(self) -> bool:
        """Whether `src` is a package in a bundle. Usually its content lies at the bundle's root."""
        return SOURCE_ROOT in self.include

    @property
    def nested(self) -> tuple[str, ...]:
        """The included paths inside another one. They are bundled with it, and get their own names too."""
        return tuple(
            each for each in self.include if any(is_within(parent(each), top) for top in self.include)
        )

    @property
    def roots(self) -> tuple[str, ...]:
        """What lies outside `src`, but is bundled as if it were directly in it."""
        nested = self.nested
        roots = [each for each in self.include if each not in nested]
        for folder in sorted((self.app_dir, self.tools_dir)):
            if not any(is_within(folder, each) for each in (SOURCE_ROOT, *roots)):
                roots.append(folder)
        return tuple(roots)

    @property
    def top_modules(self) -> dict[str, str]:
        """The paths of `roots` and `nested`, without `.py`, by import name."""
        return {root_name(root): root.removesuffix(".py") for root in (*self.roots, *self.nested)}

    def import_root(self, path: str) -> str | None:
        """The folder at which imports of this path start. None if it is not among the sources."""
        if is_within(parent(path), SOURCE_ROOT) and not self.keeps_src:
            return SOURCE_ROOT
        return next((parent(root) for root in self.roots if is_within(path, root)), None)


def top_module_path(name: str, top_modules: Mapping[str, str]) -> str:
    """Where the app would have the module of this top-level name, without `.py`."""
    # If `src` is a package, its modules have no top-level names. No file of an app has an absolute path.
    return top_modules.get(name, f"/{name}" if SOURCE_ROOT in top_modules else f"{SOURCE_ROOT}/{name}")


def folders_above(paths: Iterable[str]) -> set[str]:
    """Every folder that holds one of these paths, at any depth."""
    folders: set[str] = set()
    for folder in {path.rpartition("/")[0] for path in paths}:
        while folder and folder not in folders:
            folders.add(folder)
            folder = parent(folder)
    return folders


def common_start(one: Sequence[str], other: Sequence[str]) -> int:
    """How many items two sequences begin with alike."""
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def stem(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[0]


def module_name(bundled: str) -> str:
    """The dotted name of a Python file, from its path in the bundle."""
    return bundled.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
