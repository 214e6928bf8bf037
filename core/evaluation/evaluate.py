"""Scores over a set of portraits, as a table, a sheet of pictures and JSON."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ..formats.files import write_bytes, write_json
from ..formats.pictures import encode_png
from ..pipeline import learned
from ..pipeline.options import Options
from ..pipeline.run import plan, run
from ..pipeline.stages import choose_device
from ..pixels import pixel_centres, resize, sample
from ..texture.inpaint import SEEN
from ..texture.losses import RENDER_SIZE, Target, portrait_target
from . import report
from .ablations import Ablations
from .metrics import Judges, frechet_distance, psnr, ssim
from .rows import NEEDS, NOISE_STEPS

_SHEET_PORTRAITS = 24


class Evaluation:
    """Renders each row's texture into its portrait, and compares the two over the skin that was seen.

    The light is kept, since the portrait is the truth here. `options.refine` is not read: FLUX runs
    if there is a `server`.
    """

    def __init__(self, options: Options, rows: list[str], noise_steps: int = NOISE_STEPS) -> None:
        self.options, self.asked, self.noise_steps = (
            replace(options, delight=0, mesh_colours=False),
            rows,
            noise_steps,
        )
        self.rows = [row for row in rows if all(getattr(options, need) for need in NEEDS[row])]
        plan(replace(options, refine=bool(options.server)))
        self._vgg = learned.vgg(options.vgg, options.models).name if set(self.rows) - {"quick"} else None
        self._judges = Judges.installed(options.models, choose_device(options.device))
        self.scores: dict[str, dict[str, dict[str, float]]] = {}  # by portrait, row and metric
        self._features: dict[str, list[Tensor]] = {name: [] for name in ["portrait", *self.rows]}
        self._strips: list[Image.Image] = []

    def add(self, path: Path) -> None:
        quick = run([path], replace(self.options, inpainter=None, stylegan=None, refine=False))
        made, view = Ablations(quick, self.options, self.noise_steps), quick.head.views[0]
        textures = {row: getattr(made, row) for row in self.rows}
        size = min(self.options.size, RENDER_SIZE)
        target = portrait_target(quick.head, view, made.projected[0], made.confidence[0], size)
        portrait, mask = _crop(view.face.image, target), target.weight >= SEEN
        target = replace(target, image=portrait, weight=mask.float())
        renders = {row: target.render(texture) for row, texture in textures.items()}
        landmarks = (view.face.landmarks - target.corner) * (size / target.side)
        self.scores[str(path)] = {
            row: self._score(renders[row], portrait, mask, landmarks) for row in renders
        }
        if self._judges.inception:
            for name, picture in {"portrait": portrait, **renders}.items():
                self._features[name].append(self._judges.inception(picture))
        if len(self._strips) < _SHEET_PORTRAITS:
            partial = made.projected[0] * made.confidence[0, ..., None]
            self._strips.append(report.strip([portrait, *renders.values()], [partial, *textures.values()]))

    def means(self) -> dict[str, dict[str, float]]:
        """By row and metric; what was not run is absent."""
        means: dict[str, dict[str, float]] = {}
        for row in self.rows if self.scores else []:
            each = [scores[row] for scores in self.scores.values()]
            means[row] = {metric: fmean(scores[metric] for scores in each) for metric in each[0]}
            if len(self._features[row]) > 1:
                sets = (torch.stack(self._features[name]) for name in (row, "portrait"))
                means[row]["FID"] = frechet_distance(*sets)
        return means

    def table(self) -> str:
        return report.table(self.asked, self.means(), self._notes())

    def save(self, folder: Path) -> None:
        record: dict[str, Any] = {"version": 1, "means": self.means(), "notes": self._notes()}
        write_json(folder / "scores.json", record | {"portraits": self.scores})
        write_bytes(folder / "sheet.png", encode_png(report.sheet(["portrait", *self.rows], self._strips)))
        write_bytes(folder / "table.md", self.table().encode())

    def _score(self, render: Tensor, portrait: Tensor, mask: Tensor, landmarks: Tensor) -> dict[str, float]:
        scores = {"PSNR": psnr(render, portrait, mask), "SSIM": ssim(render, portrait, mask)}
        if self._judges.lpips:
            scores["LPIPS"] = self._judges.lpips(render, portrait, mask)
        if self._judges.identity:
            scores["Identity"] = self._judges.identity(render, portrait, landmarks)
        return scores

    def _notes(self) -> list[str]:
        notes = [f"Portraits: {len(self.scores)}. Textures: {self.options.size} px.", *self._judges.notes()]
        if self._judges.inception:
            notes.append("FID needs two portraits or more, and compares only between sets of one size.")
        if self._vgg:
            stand_in = "" if self._vgg == "VGG-19" else ", which stands in for the paper's VGG-19"
            notes.append(
                f"The correction's loss used {self._vgg}{stand_in}. Schedule: {self.options.schedule}."
            )
        if set(self.rows) & set("def"):
            notes.append(f"The inpainter's noise took {self.noise_steps} steps a phase.")
        for row in self.asked:
            if lacking := [f"--{need}" for need in NEEDS[row] if not getattr(self.options, need)]:
                notes.append(f"Row {row} was not run. It needs {' and '.join(lacking)}.")
        return notes


def _crop(image: Tensor, target: Target) -> Tensor:
    """The part of `image` [H,W,3] that `target` covers, at its size."""
    size, (height, width) = len(target.uv), image.shape[:2]
    scale = min(1.0, 2 * size / target.side)
    filtered = resize(image, (round(height * scale), round(width * scale))).to(target.uv)
    xy = target.corner + pixel_centres((size, size), filtered.device) * (target.side / size)
    return sample(filtered, xy / xy.new_tensor([width, height]))
