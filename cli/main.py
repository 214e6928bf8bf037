"""Picks the verb, and turns errors into plain lines and an exit status.

Each verb is a module with `add_arguments(parser)` and `run(arguments) -> int`. Only the chosen one is
imported, and it leaves torch until `run`, so that help comes at once.
"""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from .. import __version__
from ..core.errors import AvatarTexError
from ..core.packages import naming_missing_packages
from .common import UsageError, complain

VERBS = {
    "reconstruct": "make a textured head from each portrait",
    "queue": "run a workflow on a ComfyUI server, over images or item numbers",
    "models": "list the models and their licences, or download them",
    "template": "prepare your own head mesh as a template",
    "texhub": "make, generate and review the TexHub texture set",
    "train": "train the StyleGAN or the inpainter",
    "evaluate": "score reconstructions against their portraits",
}


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("avatartex", description="One portrait becomes a textured head.")
    parser.add_argument("--version", action="version", version=f"avatartex {__version__}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND")
    for name, summary in VERBS.items():
        verb = verbs.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if argv and argv[0] == name:
            import_module(f".{name}", __package__).add_arguments(verb)
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a log on Windows cannot hold every file's name
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parse(sys.argv[1:] if argv is None else argv)
    try:
        with naming_missing_packages():
            return import_module(f".{arguments.verb}", __package__).run(arguments)
    except (AvatarTexError, OSError) as error:
        complain(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        complain("Stopped. Run the same command again to carry on.")
        return 130
