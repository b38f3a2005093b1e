"""uv's formats: the lock file, and `[tool.uv.sources]`."""

from typing import Any
from urllib.parse import parse_qs, urlsplit

from packaging.markers import Marker
from packaging.version import Version

from b4c import ir

_LOCAL = ("path", "workspace", "editable", "virtual", "directory")


def source_url(source: object) -> str:
    """A `[tool.uv.sources]` entry as a requirement's URL. Empty for a package from an index."""
    if isinstance(source, list) and source:
        source = source[0]
    if not isinstance(source, dict):
        return ""
    if "git" in source:
        revision = source.get("rev") or source.get("tag") or source.get("branch")
        return _git_url(str(source["git"]), revision, source.get("subdirectory"))
    return "file:" if any(key in source for key in _LOCAL) else str(source.get("url", ""))


def locked_packages(lock: dict[str, Any]) -> list[ir.Locked]:
    """Local packages are left out: the app is one, and others are refused where they are declared."""
    return [
        ir.Locked(
            name=str(package["name"]),
            version=str(Version(package["version"])),
            url=_locked_url(package.get("source", {})),
            marker=_marker(" or ".join(f"({each})" for each in package.get("resolution-markers", ()))),
            needs=tuple(
                ir.Need(
                    str(need["name"]),
                    tuple(need.get("extra", ())),
                    _marker(need.get("marker", "")),
                    need.get("version", ""),
                    extra,
                )
                for extra, needs in {
                    "": package.get("dependencies", ()),
                    **package.get("optional-dependencies", {}),
                }.items()
                for need in needs
            ),
        )
        for package in lock.get("package", ())
        if not any(key in package.get("source", {}) for key in _LOCAL)
    ]


def _marker(text: str) -> str:
    return str(Marker(text)) if text else ""


def _locked_url(source: dict[str, str]) -> str:
    if "git" not in source:
        return source.get("url", "")
    parts = urlsplit(source["git"])  # the commit is the fragment
    subdirectory = parse_qs(parts.query).get("subdirectory", [None])[0]
    return _git_url(parts._replace(query="", fragment="").geturl(), parts.fragment, subdirectory)


def _git_url(repository: str, revision: object, subdirectory: object) -> str:
    url = "git+" + repository.removeprefix("git+")
    return (
        url + (f"@{revision}" if revision else "") + (f"#subdirectory={subdirectory}" if subdirectory else "")
    )
