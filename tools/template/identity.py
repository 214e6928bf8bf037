"""A prior over head shapes, made by sampling MakeHuman's sliders."""

import itertools
import re

import numpy as np

from .makehuman import MakeHuman

_FOLDERS = ("head", "forehead", "eyebrows", "eyes", "nose", "mouth", "ears", "chin", "cheek", "neck")
# Moving the whole head is the camera's job, and asymmetry the free-form layer's.
_UNUSED = re.compile(r"^r-|head-trans|head-angle|(nose|mouth|neck)-trans-(in|out)")
_SPREAD = 0.22  # of a slider that runs from -1 to 1
_PEOPLE = 4000


def sliders(source: MakeHuman) -> dict[str, np.ndarray]:
    """Offsets [V,3] of each symmetric head morph."""
    names = [name for folder in _FOLDERS for name in source.morph_names(folder) if not _UNUSED.search(name)]
    return {
        name: source.morph(name) + (source.morph("r-" + name[2:]) if name.startswith("l-") else 0)
        for name in names
    }


def population(source: MakeHuman) -> tuple[np.ndarray, np.ndarray]:
    """Morphs [M,V,3], and how much of each some random people have: [people,M]."""
    random = np.random.default_rng(0)
    ancestry = random.dirichlet([0.6, 0.6, 0.6], _PEOPLE)
    ancestries = dict(zip(("african", "asian", "caucasian"), ancestry.T, strict=True))
    male = random.beta(0.6, 0.6, _PEOPLE)
    sexes = {"male": male, "female": 1 - male}
    age = random.normal(0.1, 0.4, _PEOPLE).clip(-1, 1)
    ages = {"child": (-age).clip(0), "young": 1 - abs(age), "old": age.clip(0)}
    fat = random.normal(0.05, 0.4, _PEOPLE).clip(-1, 1)
    builds = {"minweight": (-fat).clip(0), "averageweight": 1 - abs(fat), "maxweight": fat.clip(0)}

    morphs, amounts = [], []
    for sex, years in itertools.product(sexes, ages):
        named = {f"{name}-{sex}-{years}": share for name, share in ancestries.items()}
        named |= {f"universal-{sex}-{years}-averagemuscle-{name}": share for name, share in builds.items()}
        morphs += [source.morph(name) for name in named]
        amounts += [share * sexes[sex] * ages[years] for share in named.values()]
    for morph in sliders(source).values():
        morphs.append(morph)
        # Most sliders are two opposed morphs, whose variances add.
        amounts.append(random.normal(0, _SPREAD / np.sqrt(2), _PEOPLE))
    return np.stack(morphs), np.stack(amounts, 1)


def principal_shapes(
    mean: np.ndarray, morphs: np.ndarray, amounts: np.ndarray, weight: np.ndarray, count: int
) -> np.ndarray:
    """The `count` largest modes [K,V,3] of a population, with its position and size taken out.

    `weight` [V] says how much each vertex matters.
    """
    share = (weight / weight.sum())[:, None]
    centred = mean - (mean * share).sum(0)
    morphs = morphs - (morphs * share).sum(1, keepdims=True)
    growth = (morphs * centred * share).sum((1, 2)) / (centred**2 * share).sum()
    morphs = morphs - growth[:, None, None] * centred

    factor = np.linalg.qr((amounts - amounts.mean(0)) / np.sqrt(len(amounts)), mode="r")
    weighted = factor @ (morphs * np.sqrt(share)).reshape(len(morphs), -1)
    modes = np.linalg.eigh(weighted @ weighted.T)[1][:, ::-1][:, :count]
    return np.tensordot(modes.T @ factor, morphs, 1)
