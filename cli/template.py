"""`avatartex template`: prepares a user's head mesh as a template."""

import argparse
from pathlib import Path

from .common import UsageError, add_models_argument, progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "mesh", type=Path, help="a neutral head with UVs, as OBJ or GLB; any scale and up axis"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE.npz",
        help="default: the mesh's name, in the models' templates folder",
    )
    parser.add_argument(
        "--no-parts", action="store_true", help="do not add the eyeballs and teeth that it lacks"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    add_models_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from ..core.formats.images import save_image
    from ..core.formats.template import save_template
    from ..core.geometry.template import PARTS
    from ..core.pipeline.templates import FOLDER, open_template
    from ..core.render.template import template_sheet

    path = arguments.output or arguments.models / FOLDER / f"{arguments.mesh.stem}.npz"
    sheet = path.with_suffix(".check.png")
    if path.suffix.lower() != ".npz":
        raise UsageError(f"A template's file name ends in .npz, and {path.name} does not.")
    if path.exists() and not arguments.overwrite:
        raise UsageError(f"{path} exists. Choose another name with -o, or add --overwrite.")
    with progress_bar(arguments.mesh.name) as progress:
        template = open_template(arguments.mesh, arguments.models, not arguments.no_parts, progress)
    save_image(template_sheet(template), sheet)
    save_template(template, path)
    parts = ", ".join(PARTS[number] for number in template.parts.unique())
    print(f"{path}: {len(template.vertices):,} vertices, UV layout {template.layout}; {parts}")
    print(f"Check its landmarks and regions in {sheet}")
    return 0
