"""Builds the manual as a site in `site/html`: `python -m docgen.site ZENSICAL MERMAID_SCRIPT`.

Zensical reads one folder. So the pages are copied to `site/source`, with a page for each file or folder of
the repository that they link to.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

_REPOSITORY = Path(__file__).resolve().parents[1]
_DOCS = _REPOSITORY / "docs"
_SITE = _REPOSITORY / "site"
_IMAGES = (".png", ".svg")
_MERMAID = "assets/mermaid.js"
_SUMMARY = "A compiler that turns a folder of agent routes into a standalone Python server."
# Code is matched too, so that what looks like a link inside it is left alone.
_CODE_OR_LINK = re.compile(r"(`+)[\s\S]*?\1|\]\((?!\w+:)(?P<target>[^)#\s]+)")


def collect_pages() -> dict[Path, bytes]:
    """The pages and images, by their place in the site. It exits if a link leads to no file."""
    files: dict[Path, bytes] = {}
    pending = sorted(_DOCS.rglob("*.md"))
    missing = []

    def relink(match: re.Match[str], source: Path, place: Path) -> str:
        if not match["target"]:
            return match[0]
        target = (source.parent / match["target"]).resolve()
        if not target.exists() or not target.is_relative_to(_REPOSITORY):
            missing.append(f"{source.relative_to(_REPOSITORY)}: there is no {match['target']}")
            return match[0]
        pending.append(target)
        return f"]({os.path.relpath(_place(target), place.parent)}"

    while pending:
        source = pending.pop()
        if (place := _place(source)) in files:
            continue
        if source.suffix in _IMAGES:
            files[place] = source.read_bytes()
            continue
        prose = source / "README.md" if source.is_dir() else source
        if prose.suffix == ".md" and prose.is_file():
            text = _CODE_OR_LINK.sub(partial(relink, source=prose, place=place), prose.read_text("utf-8"))
        else:
            text = f"# `{source.relative_to(_REPOSITORY)}`\n"
        listing = "" if source.suffix == ".md" else _render_listing(source)
        files[place] = (_unescape_bars(text) + listing).encode()
    if missing:
        sys.exit("\n".join(missing))
    return files


def _place(source: Path) -> Path:
    if source.is_relative_to(_DOCS) and source.is_file():
        return source.relative_to(_DOCS)
    # Zensical passes over hidden files, and takes a README for its folder's index.
    name = "-".join(part.lstrip(".") for part in source.relative_to(_REPOSITORY).parts).lower()
    name = "overview.md" if name == "readme.md" else name
    return Path("repository", name if source.suffix in (".md", *_IMAGES) else f"{name}.md")


def _unescape_bars(text: str) -> str:
    """In a table, GitHub needs a backslash before a bar in code, and Python-Markdown would show it."""

    def unescape(row: re.Match[str]) -> str:
        return re.sub(r"`[^`]+`", lambda code: code[0].replace(r"\|", "|"), row[0])

    return re.sub(r"(?m)^\|.*", unescape, text)


def _render_listing(source: Path) -> str:
    """A file, or the files of a folder. Only those in git, so that a local `.env` is never published."""
    command = ["git", "--literal-pathspecs", "ls-files", "-z", "--", str(source)]
    names = subprocess.check_output(command, cwd=_REPOSITORY, text=True).split("\0")[:-1]
    blocks = []
    for path in (_REPOSITORY / name for name in names):
        if path == source / "README.md" or path.is_symlink() or b"\0" in (content := path.read_bytes()):
            continue
        if path != source:
            blocks.append(f"## `{path.relative_to(source)}`")
        text = content.decode(errors="replace").rstrip()
        blocks.append(f"``````{path.suffix[1:] or 'text'}\n{text}\n``````")
    return "".join(f"\n{block}\n" for block in blocks)


def _read_navigation(files: dict[Path, bytes]) -> dict[str, dict[str, str]]:
    """For each section of the index, its pages' titles by their places."""
    sections: dict[str, dict[str, str]] = {}
    seen = set()
    for section in re.split(r"(?m)^## ", files[Path("index.md")].decode())[1:]:
        pages = sections[section.partition("\n")[0]] = {}
        for place in re.findall(r"\]\(([^):#]+\.md)\)", section):
            if place not in seen:
                seen.add(place)
                heading = re.findall(r"(?m)^# (.+)", files[Path(place)].decode())[0]
                pages[place] = heading.replace("`", "")
    return sections


def _render_llms_txt(sections: dict[str, dict[str, str]]) -> str:
    """In the format of llmstxt.org. Its links are relative, since the site has no fixed address."""
    blocks = ["# b4c", f"> {_SUMMARY}"]
    for name, pages in sections.items():
        blocks += [f"## {name}", "\n".join(f"- [{title}]({place})" for place, title in pages.items())]
    return "\n\n".join(blocks) + "\n"


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def build_site(zensical: Path, mermaid: Path) -> int:
    files = collect_pages()
    sections = _read_navigation(files)
    shutil.rmtree(_SITE, ignore_errors=True)
    for place, content in files.items():
        if b"```mermaid" in content:  # only these pages load the script, which is large
            content += f'\n<script src="{os.path.relpath(_MERMAID, place.parent)}"></script>\n'.encode()
        _write(_SITE / "source" / place, content)
    _write(_SITE / "source" / _MERMAID, mermaid.read_bytes())
    navigation = [
        {name: [{title: place} for place, title in pages.items()]} for name, pages in sections.items()
    ]
    settings = Path(__file__).with_name("zensical.yml").read_text("utf-8")
    _write(_SITE / "zensical.yml", f"{settings}nav: {json.dumps(['index.md', *navigation])}\n".encode())

    built = subprocess.run([zensical.absolute(), "build", "--strict", "-f", "zensical.yml"], cwd=_SITE)
    for place, content in files.items():  # llms.txt links to the Markdown
        _write(_SITE / "html" / place, content)
    _write(_SITE / "html/llms.txt", _render_llms_txt(sections).encode())
    return built.returncode


if __name__ == "__main__":
    sys.exit(build_site(*map(Path, sys.argv[1:])))
