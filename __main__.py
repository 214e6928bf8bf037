"""Runs the command as `python -m avatartex`, or as `python PACK_FOLDER` with nothing installed."""

import sys
from importlib import import_module, util
from pathlib import Path

if __name__ == "__main__":
    if not __package__:
        # The folder may have any name, and its own subfolders must not pass for top-level packages.
        folder = Path(sys.path.pop(0)).absolute()
        spec = util.spec_from_file_location("avatartex", folder / "__init__.py")
        assert spec and spec.loader
        sys.modules["avatartex"] = util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["avatartex"])
    sys.exit(import_module("avatartex.cli.main").main())
