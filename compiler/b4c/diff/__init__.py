"""`b4c diff`: what has changed since an earlier state of the app, and whom that can hurt.

The earlier sources are restored into a temporary folder, and compiled as the current ones are.
"""

import os
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from b4c import ir
from b4c.key_shapes import find_keys, without_keys
from b4c.names import CONFIG_FILE, is_within
from b4c.pipeline.cache import Cache
from b4c.pipeline.locate import SourceLines
from b4c.pipeline.stages import compile_app

from .bundles import is_bundle, restore_bundle
from .changes import SEVERITIES, Change, listed
from .contracts import Contracts
from .pauses import compare_interrupts
from .reach import compare_reach
from .revisions import Revision
from .settings import compare_settings
from .snapshot import Snapshot


def diff(root: str, app: ir.App, base: str, cwd: str) -> list[Change]:
    """The gravest first. Raises `EnvironmentFault` if `base` is neither a bundle nor a revision."""
    with tempfile.TemporaryDirectory(prefix="b4c-diff-") as name, warnings.catch_warnings(action="ignore"):
        folder = os.path.realpath(name)
        os.mkdir(f"{folder}/.git")  # so that the compiler looks for nothing above it
        if base and is_bundle(bundle := os.path.join(cwd, base)):
            old_root = restore_bundle(bundle, folder)
            old, found = compile_app(old_root, Cache(old_root, load=False))
        else:
            revision = Revision(root, base, folder)
            old_root = revision.restore()
            old, found = compile_app(old_root, Cache(old_root, load=False))
            # Only the config could say where the rest is.
            if rest := (*old.places.roots, *old.places.data_files):
                revision.restore(rest)
                old, found = compile_app(old_root, Cache(old_root, load=False))
        broken = (each.file for each in found if each.is_error)
        changes = dict.fromkeys(_compare(Snapshot(old_root, old, broken), Snapshot(root, app)))
    source = cache(lambda file: SourceLines(root, file))
    located = (
        each._replace(
            message=without_keys(each.message, find_keys(each.message)),  # a rule or an enum can quote one
            line=source(each.file).place(each.anchor)[0],
        )
        for each in changes
    )
    return sorted(located, key=lambda each: (SEVERITIES.index(each.severity), each.route or ""))


def _compare(base: Snapshot, head: Snapshot) -> Iterator[Change]:
    if CONFIG_FILE in base.digests and not base.app.config:
        yield _unreadable(None, CONFIG_FILE)
    elif base.digests:  # an app that did not exist has nothing to weaken
        yield from compare_settings(base, head)
    added = {id: route for id, route in head.routes.items() if id not in base.routes}
    by_stem = defaultdict(list)
    for route in added.values():
        by_stem[_fixed_segments(route.id)].append(route)
    for old in base.app.routes:
        if (new := head.routes.get(old.id)) is None:
            if not (heirs := by_stem[_fixed_segments(old.id)]):
                yield Change("breaking", old.id, f"`{old.id}` is gone", old.file)
                continue
            new = added.pop(heirs.pop(0).id)
            gained = [each.name for each in new.params if each.name not in dict(old.params)]
            message = f"`{old.id}` is now `{new.id}`" + f", with the new parameter {listed(gained)}" * bool(
                gained
            )
            yield Change("breaking", old.id, message, new.file)
        yield from Contracts(base, head, old, new).changes()
        yield from compare_reach(base, head, old, new)
        yield from compare_interrupts(base, head, old, new)
    for id, route in added.items():
        if route.file in base.digests and is_within(route.file, base.app.places.app_dir) and base.broken:
            yield _unreadable(id, route.file)
        else:
            yield Change("compatible", id, f"`{id}` is new", route.file, (route.entry.kind,))


def _fixed_segments(id: str) -> tuple[str, ...]:
    return tuple(each for each in id.split("/") if each and not each.startswith("["))


def _unreadable(route: str | None, file: str) -> Change:
    return Change(
        "authority", route, f"`{file}` does not compile in the base, so it cannot be compared", file
    )
