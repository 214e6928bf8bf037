"""Where a head's edge should lie in a picture."""

import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..face import numbering
from ..face.face import Face
from ..pixels import smoothstep
from .landmark_errors import PATTERNS
from .matches import Matches, along
from .sighting import Sighting
from .template import Anchors

_ON_SKIN, _ON_HAIR = 0.0007, 0.002  # standard deviations in metres
_LONG_EAR = 0.045  # metres sideways from root to tip
_SEARCH = 0.035  # metres to each side of the outline


def hair_closeness(face: Face, sighting: Sighting) -> float:
    """1 if the hair's outline is about where a skull's would be, falling to 0 for hair with volume."""
    index, _, _, gap, found = _edge(face, sighting)
    thickness = gap.masked_fill(~found, _SEARCH)[sighting.template.regions["scalp"][index] > 0.5]
    return float(smoothstep(0.016, 0.006, thickness.quantile(0.75))) if len(thickness) else 0


def outline_matches(face: Face, sighting: Sighting, close_hair: float) -> Matches:
    """Where the head's edge meets the background."""
    regions, scale = sighting.template.regions, sighting.pixels_per_metre
    index, edge, outward, gap, found = _edge(face, sighting)
    skin, hair = (face.mask_at(name, edge - outward * 0.003 * scale) for name in ("skin", "hair"))
    neck, ears = regions["neck"][index], regions["ears"][index]
    # An ear that is a little higher or lower than the mesh's must not pull the skull or the jaw out.
    to_ears = torch.cdist(edge, edge).masked_fill(ears < 0.5, torch.inf).amin(1) / scale if len(edge) else gap
    clear = smoothstep(0.008, 0.022, to_ears).maximum(ears * 0.6).maximum(gap < 0)
    bare = smoothstep(0.4, 0.8, skin) * (1 - 0.8 * neck) / _ON_SKIN
    # Well outside the detected jaw, the edge is a beard's.
    points, marks = sighting.vertices[index], sighting.landmarks[numbering.CHEEKS[0]]
    jaw = (points[:, 1] < marks[1] - 0.02) & (points[:, 2] > marks[2] - 0.04) & (ears < 0.1)
    bare *= 1 - jaw * smoothstep(0.008, 0.014, torch.cdist(edge, face.landmarks).amin(1) / scale)
    # On a head with hair, "skin" at the scalp's edge is more likely short or grey hair.
    scalp = regions["scalp"][index]
    bare *= 1 - scalp * smoothstep(0.1, 0.3, hair @ scalp / scalp.sum().clamp(min=1)) * (1 - close_hair)
    covered = smoothstep(0.3, 0.7, hair) * scalp * close_hair / _ON_HAIR
    # Whatever covers it, the head cannot stick out into the background.
    sticks_out = (gap < 0) * (1 - neck) / _ON_HAIR
    trust = torch.stack([bare, covered, sticks_out]).amax(0) * found * clear
    pulls = along(outward) * trust[:, None, None]
    return Matches(Anchors.at(index), pad(edge / scale, (0, 1)), pulls, torch.zeros(len(index), 3, PATTERNS))


def ear_tip_matches(face: Face, sighting: Sighting) -> Matches:
    """The tips of ears that reach farther out than the search round the outline does, such as an elf's."""
    regions, scale = sighting.template.regions, sighting.pixels_per_metre
    xy, sideways = sighting.camera.project(sighting.vertices)[:, :2], sighting.template.vertices[:, 0]
    tips, ends = [], []
    for side in (1, -1):
        ear = ((regions["ears"] > 0.5) & (sideways * side > 0)).nonzero()[:, 0]
        if not len(ear) or sighting.camera.rotation[2, 0].abs() > 0.3:  # turned, the skull is behind it
            continue
        rest = sighting.template.vertices[ear]
        root, tip = xy[ear[rest[:, 2].argmax()]], ear[(rest @ rest.new_tensor([side, 0.5, -0.5])).argmax()]
        axes = normalize(sighting.camera.rotation[:2, :2].T * rest.new_tensor([1, -1]), dim=1)
        grid = torch.cartesian_prod(torch.linspace(0, 0.1, 51) * side, torch.linspace(-0.01, 0.06, 36))
        places = root + grid @ axes * scale
        pieces = ndimage.label((face.mask_at("skin", places) > 0.5).view(51, 36).numpy())[0]
        joined = torch.from_numpy((pieces > 0) & (pieces == pieces[5:15].max(initial=0))).flatten()
        reach = grid.norm(dim=1) * joined * (grid[:, 0].abs() > _LONG_EAR)
        if 0 < reach.max() < 0.1:  # skin that runs on beyond is a hand or a shoulder
            tips.append(int(tip))
            ends.append(places[reach.argmax()].tolist())
    pulls = torch.diag(torch.tensor([1.0, 1, 0])).expand(len(tips), 3, 3) / _ON_HAIR
    targets = pad(torch.tensor(ends).view(-1, 2) / scale, (0, 1))
    return Matches(
        Anchors.at(torch.tensor(tips, dtype=torch.long)), targets, pulls, torch.zeros(len(tips), 3, PATTERNS)
    )


def _edge(face: Face, sighting: Sighting) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Looks for the person's edge from the head's own.

    Gives the rim's vertices [N], the edge in pixels [N,2], the way out [N,2], how many metres out the
    edge lies [N], and whether it was found [N].
    """
    scale = sighting.pixels_per_metre
    index, xy, outward = sighting.rim(sighting.template.regions["skin"] > 0.5)
    steps = torch.linspace(-_SEARCH, _SEARCH, 141)
    person = face.mask_at("person", xy[:, None] + outward[:, None] * steps[:, None] * scale)
    leaving = (person[:, :-1] >= 0.5) & (person[:, 1:] < 0.5)
    step = steps[:-1].abs().expand_as(leaving).masked_fill(~leaving, 1).argmin(1, keepdim=True)
    before, after = person.gather(1, step)[:, 0], person.gather(1, step + 1)[:, 0]
    gap = steps[step[:, 0]] + (steps[1] - steps[0]) * (before - 0.5) / (before - after).clamp(min=1e-3)
    gap = gap * leaving.any(1)
    edge = xy + outward * gap[:, None] * scale
    corner, far = xy.new_tensor(face.window).view(2, 2)
    framed = torch.minimum(edge - corner, far - edge).amin(1) > 2 + 0.002 * scale
    return index, edge, outward, gap, leaving.any(1) & framed
