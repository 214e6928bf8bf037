"""Trains the face parser on a folder of pictures and on drawings of its own.

    python -m avatartex.tools.face.train PICTURES

`labels.json` names the pictures whose heads are labelled. The folder's other pictures, where they
show no clear face, serve as backgrounds and as examples of what is not a head.
"""

import argparse
import pickle
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional
from tqdm import trange

from ...core.face import dinov2, numbering
from ...core.face.crop import cut
from ...core.face.landmarks import head_square
from ...core.face.models import PARSER_FILE, FaceModels, load_face_models
from ...core.face.parser import CLASSES, FEATURE_LIMIT, GRID, KEY_POINTS, OUTSIDE, SIZE, Parsed, Parser
from ...core.face.search import search
from ...core.formats.files import atomic_file
from ...core.formats.images import load_image, to_pil
from ...core.formats.pictures import list_images
from ...core.models import default_folder
from ...core.pixels import pixel_centres
from .canvas import BEYOND
from .examples import Sources, example
from .photos import LABELS, labelled_photo, mean_face

_SHARD, _BATCH = 200, 8
_FEATURE_STEP = 127 / FEATURE_LIMIT  # features are kept as bytes
_CARE = torch.tensor([0.5 if n in numbering.OVAL else 1.3 for n in KEY_POINTS])  # the outline is vague

Record = dict[str, Tensor]


def gather(folder: Path, models: FaceModels) -> Sources:
    """Labels the heads in `folder` and collects its scenery."""
    missing = [name for name in LABELS if not (folder / name).is_file()]
    if missing:
        print(f"Training without {len(missing)} of {len(LABELS)} labelled pictures, such as {missing[0]}.")
    photos = [labelled_photo(folder / name, models) for name in LABELS if name not in missing]
    scenery, lookalikes = [], []
    for path in (path for path in list_images(folder) if path.name not in LABELS):
        image = load_image(path)
        *_, (found, _) = islice(search(image, models), 2)
        if all(candidate.score < 0.75 for candidate in found):
            scenery.append(to_pil(image))
            squares = (head_square(one.landmarks.points) for one in found if one.landmarks.presence < 7)
            lookalikes += [to_pil(cut(image, square, SIZE, models.device, OUTSIDE)) for square in squares]
    mean, mirror = mean_face(torch.stack([pair for _, pair in photos if pair is not None]))
    return Sources([photo for photo, _ in photos], scenery, lookalikes, mean.numpy(), mirror.numpy())


def record(sources: Sources, models: FaceModels, seed: int) -> Record:
    """One example with its DINOv2 features. What is not known of it is NaN."""
    canvas, present = example(sources, np.random.default_rng(seed))
    image = torch.from_numpy(np.array(canvas.image))
    with torch.no_grad(), torch.autocast("cpu"):
        features = dinov2.patch_features(models.backbone, image[None] / 255)[0]
    labels = torch.from_numpy(np.array(canvas.labels.resize((GRID * 16,) * 2, 0))).long()
    shares = functional.avg_pool2d(functional.one_hot(labels, BEYOND + 1).movedim(-1, 0).float(), 4)
    points = np.full((len(KEY_POINTS), 2), np.nan) if canvas.points is None else canvas.points[KEY_POINTS]
    return {
        "image": image,
        "features": (features.float() * _FEATURE_STEP).round().clamp(-127, 127).char(),
        "shares": shares[: len(CLASSES)].half(),
        "points": torch.from_numpy(points).float(),
        "present": torch.tensor(float(present)),
        "stylized": torch.tensor(np.nan if canvas.stylized is None else float(canvas.stylized)),
    }


def stack(records: list[Record]) -> Record:
    return {name: torch.stack([record[name] for record in records]) for name in records[0]}


def losses(parsed: Parsed, batch: Record) -> Record:
    shares = batch["shares"].float()
    # Borders and thin things, such as spectacle frames, count for more.
    weight = 1 + 3 * (shares - functional.avg_pool2d(shares, 5, 1, 2, count_include_pad=False)).abs().sum(1)
    masks = (-(shares * parsed.classes.log_softmax(1)).sum(1) * weight).mean()
    known = ((batch["points"] > 0) & (batch["points"] < 1)).all(-1)
    points, count = batch["points"][known][:, None], known.sum().clamp(min=1)
    cells = pixel_centres((GRID, GRID)).flatten(0, 1)
    heat = (-(cells - points * GRID).square().sum(-1) / 1.2).softmax(-1)
    misses = (parsed.votes[known] - points).abs().sum(-1) * GRID * _CARE.expand_as(known)[known, None]
    styled = batch["stylized"].isfinite()
    return {
        "masks": masks * 3,
        "heat": functional.kl_div(parsed.heat[known].log_softmax(-1), heat, reduction="sum") / count * 0.5,
        "votes": (heat * misses).sum() / count * 1.5,
        "presence": functional.binary_cross_entropy_with_logits(parsed.presence, batch["present"]) * 0.3,
        "stylized": (parsed.stylized[styled].sigmoid() - batch["stylized"][styled]).square().sum()
        / _BATCH
        * 3,
    }


def fit(parser: Parser, records: list[Record], steps: int) -> None:
    parser.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(parser.parameters(), weight_decay=0.05, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 4e-3, steps, pct_start=0.08, cycle_momentum=False
    )
    means: dict[str, float] = {}
    for _ in (bar := trange(steps, mininterval=10)):
        batch = stack([records[i] for i in torch.randint(len(records), [_BATCH])])
        kept = (torch.rand(_BATCH, 1, 1, batch["features"].shape[-1]) > 0.15) / (0.85 * _FEATURE_STEP)
        images = batch["image"] * (torch.randn(_BATCH, 1, 1, 3) * 0.06 + 1) / 255
        with torch.autocast("cpu"):
            parsed = parser(images, batch["features"].bfloat16() * kept.bfloat16())
        terms = losses(parsed, batch)
        optimiser.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(parser.parameters(), 3)
        optimiser.step()
        schedule.step()
        means = {
            name: means.get(name, term.item()) * 0.98 + term.item() * 0.02 for name, term in terms.items()
        }
        bar.set_postfix(means, refresh=False)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("pictures", type=Path)
    options.add_argument("--output", type=Path, default=PARSER_FILE)
    options.add_argument("--work", type=Path, default=Path(".cache/face"), help="keeps examples between runs")
    options.add_argument("--examples", type=int, default=2600)
    options.add_argument("--steps", type=int, default=4400)
    arguments = options.parse_args()
    models = load_face_models(default_folder())
    arguments.work.mkdir(parents=True, exist_ok=True)
    if not (stored := arguments.work / "sources.pickle").exists():
        with torch.no_grad(), atomic_file(stored) as temporary:
            temporary.write_bytes(pickle.dumps(gather(arguments.pictures, models)))
    sources, records = pickle.loads(stored.read_bytes()), []
    for start in trange(0, arguments.examples, _SHARD):
        if not (shard := arguments.work / f"{start}.pt").exists():
            with atomic_file(shard) as temporary:
                torch.save(
                    [record(sources, models, seed) for seed in range(start, start + _SHARD)], temporary
                )
        records += torch.load(shard, mmap=True)
    torch.manual_seed(0)
    parser = Parser()
    parser.mean_face, parser.mirror = torch.from_numpy(sources.mean_face), torch.from_numpy(sources.mirror)
    fit(parser, records, arguments.steps)
    state = {
        n: (v.half() if v.is_floating_point() else v).contiguous() for n, v in parser.state_dict().items()
    }
    with atomic_file(arguments.output) as temporary:
        save_file(state, temporary, {"version": "1"})


if __name__ == "__main__":
    main()
