"""`skills/`: long instructions that the model reads only when it needs them."""

import io
import pkgutil
import posixpath
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from ..errors import B4Error
from ..spec import SkillSpec
from ..support.workers import call
from .base import BuiltIn, Capability

_FILE_LIMIT = 256 * 1024
_FILES_LISTED = 50


class Skills(Capability):
    def __init__(self, skills: Sequence[SkillSpec]) -> None:
        self._skills = {skill.name: skill for skill in sorted(skills, key=lambda skill: skill.name)}
        self.tools = (BuiltIn("readSkill", self._read),)

    async def prompt(self, state: Mapping[str, Any], offered: Collection[str]) -> str:
        if "readSkill" not in offered:
            return ""
        listed = (
            f"- **{name}** - {' '.join(skill.description.split())}" for name, skill in self._skills.items()
        )
        guide = "If one of these fits the task, read it with `readSkill` before you act."
        return f"# Skills\n\n{guide}\n\n" + "\n".join(listed)

    async def _read(
        self,
        name: str,
        path: Annotated[
            str | None, Field(description="A file in the skill's folder. Omit it at first.")
        ] = None,
    ) -> str:
        if (skill := self._skills.get(name)) is None:
            raise B4Error(
                f"there is no skill named {name[:100]!r}. The skills are: {', '.join(self._skills)}."
            )
        path = posixpath.normpath(path or "SKILL.md")
        if path.lower() == "skill.md":
            return skill.body
        if path not in skill.files:  # the build listed them, so no path can lead anywhere else
            listed = ", ".join(skill.files[:_FILES_LISTED]) or "none"
            raise B4Error(f"the skill has no file {path[:200]!r}. Its other files: {listed}.")
        content = await call(pkgutil.get_data, "b4_manifest", f"{skill.folder}/{path}")
        if len(content) > _FILE_LIMIT:
            raise B4Error(f"{path} is larger than {_FILE_LIMIT // 1024} KiB.")
        try:
            return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
        except UnicodeDecodeError:
            raise B4Error(f"{path} is not UTF-8 text.") from None
