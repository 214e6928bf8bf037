"""A summary of a TexHub set. Needs no torch."""

from collections import Counter

from PIL import Image, ImageDraw

from ..formats.pictures import open_picture
from .dataset import Record, TextureSet

_TILE, _LABEL, _COLUMNS = 192, 16, 8


def summary(textures: TextureSet) -> str:
    """Counts by style, and rejects by reason."""
    kept = Counter(record["style"] or "(none)" for record in textures.kept.values())
    rejected = Counter(record["style"] or "(none)" for record in textures.rejected.values())
    rows = [(style, kept[style], rejected[style]) for style in sorted(kept + rejected)]
    table = [("STYLE", "KEPT", "REJECTED"), *rows, ("all", kept.total(), rejected.total())]
    width = max(len(row[0]) for row in table)
    lines = [f"{style:{width}}  {good:>7}  {bad:>8}" for style, good, bad in table]
    reasons = Counter(map(_reason, textures.rejected.values()))
    return "\n".join(lines + [f"{count} {reason}" for reason, count in reasons.most_common()])


def contact_sheet(textures: TextureSet, count: int) -> Image.Image:
    """Up to `count` kept textures, evenly drawn from all styles, and below them some rejects."""
    groups = [_spread(textures.kept, "style", count), _spread(textures.rejected, "rejected", 2 * _COLUMNS)]
    rows = [group[start : start + _COLUMNS] for group in groups for start in range(0, len(group), _COLUMNS)]
    sheet = Image.new("RGB", (_TILE * max(map(len, rows)), (_TILE + _LABEL) * len(rows)), "#202020")
    for y, row in enumerate(rows):
        for x, record in enumerate(row):
            tile = Image.new("RGB", (_TILE, _TILE + _LABEL), "#802020" if record["rejected"] else "#202020")
            tile.paste(open_picture(textures.path(record)).resize((_TILE, _TILE), reducing_gap=2))
            label = f"{record['file_name'].removesuffix('.png')} {_reason(record) or record['style']}"
            ImageDraw.Draw(tile).text((3, _TILE + 2), label, "white")
            sheet.paste(tile, (x * tile.width, y * tile.height))
    return sheet


def _reason(record: Record) -> str:
    return record["rejected"].partition(":")[0]


def _spread(records: dict[str, Record], column: str, count: int) -> list[Record]:
    ordered = sorted(records.values(), key=lambda record: (record[column], record["file_name"]))
    count = min(count, len(ordered))
    return [ordered[n * len(ordered) // count] for n in range(count)]
