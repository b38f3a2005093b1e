"""A route's id and parameters, from the folders above its `index.py`."""

import unicodedata

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4c.names import segment
from b4run.contract.codes import Code


def route_id(index: str, app_dir: str) -> tuple[str, tuple[ir.Param, ...], list[Diagnostic]]:
    visible: list[str] = []
    params: dict[str, ir.Param] = {}
    problems: list[Diagnostic] = []
    catch_all = None

    def refuse(message: str, hint: str) -> None:
        problems.append(Diagnostic(Code.ROUTE_PATH, message, index, hint))

    # macOS may store an accent as a second character; clients type it as one.
    for folder in unicodedata.normalize("NFC", index[len(app_dir) + 1 :]).split("/")[:-1]:
        parsed = segment(folder)
        if parsed and parsed.kind == "group":
            continue
        visible.append(folder)
        if catch_all and folder.lower() != "subagents":
            refuse(f"`{folder}` follows the catch-all `{catch_all}`", "Make the catch-all the last segment.")
        catch_all = folder if parsed and parsed.kind in ("rest", "optional_rest") else None
        if parsed is None:
            hint = "Write `name`, `(group)`, `[name]`, `[...rest]` or `[[...optional]]`, with no `#`."
            refuse(f"`{folder}` is not a valid route segment", hint)
        elif parsed.kind != "plain" and parsed.kind != "group":
            if parsed.name in params:
                refuse(f"the route has two parameters named `{parsed.name}`", "Rename one of the folders.")
            params[parsed.name] = ir.Param(parsed.name, parsed.kind)
    return "/" + "/".join(visible), tuple(params.values()), problems
