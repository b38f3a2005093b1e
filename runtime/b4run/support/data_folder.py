"""Where a server keeps its files. Outside `stores`, whose import loads LangGraph."""

import os
from pathlib import Path

THREADS_FILE = "b4.sqlite"


def data_folder() -> Path:
    return Path(os.environ.get("B4_DATA_DIR") or ".b4/data")
