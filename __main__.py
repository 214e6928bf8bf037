"""Runs the command as `python -m avatartex`, or as `python PACK_FOLDER` with nothing installed."""

import sys
from importlib import import_module, util
from pathlib import Path


def import_pack(folder: Path) -> None:
    """Imports `folder`, whatever its name, as `avatartex`."""
    # Python put the folder on the path, where `core` or `tools` could hide another package.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder.resolve()]
    spec = util.spec_from_file_location("avatartex", folder / "__init__.py")
    assert spec and spec.loader
    sys.modules["avatartex"] = util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["avatartex"])


if __name__ == "__main__":
    if not __package__:
        import_pack(Path(__file__).absolute().parent)
    sys.exit(import_module("avatartex.cli.main").main())
