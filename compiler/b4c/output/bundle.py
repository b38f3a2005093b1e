"""A bundle's folder. A ledger in it lists what builds wrote there."""

import contextlib
import json
import os

from b4c.names import folders_above

from .folder import Output

LEDGER = ".b4-files.json"


class BundleOutput(Output):
    def ours(self) -> set[str]:
        try:
            with open(f"{self.folder}/{LEDGER}", "rb") as file:
                paths = json.load(file)["files"]
            return {path for path in paths if "/../" not in f"/{path}/" and "\0" not in path}
        except (FileNotFoundError, NotADirectoryError):
            if not self.status("b4_manifest.py"):
                return set()
        except (ValueError, KeyError, TypeError):
            pass
        # Builds wrote here, but the list is lost. This one may replace files, but deletes none.
        return set(self.files)

    def claim(self, paths: set[str]) -> None:
        ledger = f"{self.folder}/{LEDGER}"
        lines = ",\n    ".join(map(json.dumps, sorted(paths)))
        content = f'{{\n  "files": [\n    {lines}\n  ]\n}}\n'.encode()
        with contextlib.suppress(FileNotFoundError), open(ledger, "rb") as file:
            if file.read() == content and not self.status(f"{LEDGER}.new"):
                return
        self.write_file(f"{ledger}.new", content)
        os.replace(f"{ledger}.new", ledger)

    def refuse(self, foreign: list[str], touched: list[str]) -> None:
        links = [path for path in sorted(folders_above(touched)) if os.path.islink(f"{self.folder}/{path}")]
        super().refuse(foreign + links, touched)
