"""An evaluation for people to read: a table, and a sheet of pictures."""

import torch
from PIL import Image, ImageDraw
from torch import Tensor

from ..formats.images import to_pil
from ..pixels import resize
from .rows import ROWS

_COLUMNS = {"PSNR": ".2f", "SSIM": ".3f", "LPIPS": ".3f", "FID": ".1f", "Identity": ".3f"}
_TILE, _LABEL_HEIGHT = 160, 20


def table(rows: list[str], means: dict[str, dict[str, float]], notes: list[str]) -> str:
    """In Markdown. `means` is by row and metric, and lacks what was not run."""
    lines = [["Row", *_COLUMNS], ["---"] * (len(_COLUMNS) + 1)]
    for row in rows:
        got = means.get(row, {})
        cells = (format(got[name], form) if name in got else "not run" for name, form in _COLUMNS.items())
        lines.append([f"{row}: {ROWS[row]}", *cells])
    grid = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return grid + "\n" + "".join(f"- {note}\n" for note in notes)


def strip(renders: list[Tensor], textures: list[Tensor]) -> Image.Image:
    """One portrait's part of the sheet, with each render above its texture."""
    lines = [torch.cat([resize(tile, (_TILE, _TILE)) for tile in line], 1) for line in (renders, textures)]
    return to_pil(torch.cat(lines))


def sheet(names: list[str], strips: list[Image.Image]) -> Image.Image:
    """The strips under one another, with a name over each column."""
    page = Image.new("RGB", (_TILE * len(names), _LABEL_HEIGHT + 2 * _TILE * len(strips)), "white")
    for column, name in enumerate(names):
        ImageDraw.Draw(page).text((column * _TILE + 4, 4), name, "black")
    for line, picture in enumerate(strips):
        page.paste(picture, (0, _LABEL_HEIGHT + line * 2 * _TILE))
    return page
