"""Exit status: 0 fine, 1 no such record or a failed batch, 2 the command line or the environment."""

import argparse
import asyncio
import os
import sys

from ..api.config import Config
from ..commands import load_app, take_stdout
from ..contract.codes import Code
from ..errors import B4Error, StoreError, describe
from ..stores.memories import close_memories, open_memories
from ..support.workers import adopt_loop
from . import make_parser
from .output import CommandFailed, Printer, complain
from .passes import distill
from .records import COMMANDS


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_args()
    output = Printer(take_stdout(), arguments.json)
    config = load_app(parser).config
    try:
        asyncio.run(_run(config, arguments, output))
        output.stream.flush()
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), output.stream.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    except CommandFailed as refusal:
        complain(str(refusal))
        return refusal.status
    except Exception as error:
        complain(describe(error))
        missing = isinstance(error, B4Error) and error.code in (Code.API_KEY, Code.PROVIDER_MISSING)
        return 2 if missing or isinstance(error, StoreError) else 1
    return 0


async def _run(config: Config, arguments: argparse.Namespace, output: Printer) -> None:
    adopt_loop()
    store = await open_memories(config, None, True)
    try:
        await COMMANDS.get(arguments.command, distill)(store, config.memory or {}, arguments, output)
    finally:
        await close_memories(store)


if __name__ == "__main__":
    sys.exit(main())
