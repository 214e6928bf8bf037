"""Aiming the eyeballs, and painting them with the portrait's iris and white."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..curves import piecewise_linear
from ..face import numbering
from ..face.face import Face
from ..geometry.eyeball import EYES, Eyeball, eye_directions, turned
from ..head import Head, View
from ..pixels import pixel_centres, resize, sample, smoothstep

_BROWN = (0.30, 0.19, 0.12)  # most people's, for eyes that no picture shows
_WHITE = (0.86, 0.83, 0.80)
_FLESH = (0.85, 0.66, 0.64)  # tints the white far from the iris
_IRIS = 0.47  # its usual radius, as a share of the ball's
_SHUT = 0.1  # the opening's height, as a share of its width, below which no iris shows
_RINGS = 20  # of the iris's colour, from the pupil to the rim
_MAX_SQUINT = 0.1  # how far a photo's eyes may stay apart from parallel at rest, in radians


@dataclass(frozen=True, eq=False)
class Sight:
    """An open eye in a picture."""

    view: View
    side: str
    ball: Eyeball
    towards: Tensor  # [3] the middle of the iris, on the unit ball
    radii: Tensor  # [2] the iris's width and height, as shares of the ball's
    quality: float


def sights(head: Head, balls: dict[str, Eyeball], first_view: bool) -> dict[str, Sight]:
    """Each eye where it shows best, or in the first view if `first_view`. Shut eyes are left out."""
    found = {}
    for part, ball in balls.items():
        seen = [sight for view in head.views if (sight := _sight(view, EYES[part], ball))]
        if seen:
            found[part] = seen[0] if first_view else max(seen, key=lambda s: (not s.view.spare, s.quality))
    return found


def aims(head: Head, balls: dict[str, Eyeball], seen: dict[str, Sight], keep: bool) -> dict[str, Tensor]:
    """Where each eye is to look, as a local unit vector [3]: as in the portrait if `keep`, else ahead."""
    ahead = head.vertices.new_tensor([0, 0, 1])
    if keep:
        own = {part: sight.towards for part, sight in seen.items() if sight.view is head.views[0]}
        return {part: own.get(part, next(iter(own.values()), ahead)) for part in balls}
    if len(seen) < 2 or seen["eye_left"].view is not seen["eye_right"].view:
        return dict.fromkeys(balls, ahead)
    # Irises that sit off the middle of their eyes, as in most anime, are part of the likeness.
    limit = _MAX_SQUINT * (1 + 3 * seen["eye_left"].view.face.stylized)
    outward = ((seen["eye_left"].towards[0] - seen["eye_right"].towards[0]) / 2).clamp(-limit, limit)
    step = outward * ahead.new_tensor([1, 0, 0])
    return {"eye_left": normalize(ahead + step, dim=0), "eye_right": normalize(ahead - step, dim=0)}


def paint_eyes(seen: dict[str, Sight], size: int, keep: bool, device: torch.device) -> dict[str, Tensor]:
    """A picture [S,S,3] for each eye. One that no view shows is painted like the other.

    With `keep` all that the portrait shows between the lids stays. Otherwise a photo loses the
    lids' shadows and the catchlights, which would turn with the eye.
    """
    directions = _directions(size, device)
    pictures = {part: _painted(sight, directions, keep) for part, sight in seen.items()}
    if not pictures:
        radius = _iris_radius(directions, directions.new_full((2,), _IRIS))
        rings = _usual_rings(directions.new_tensor(_BROWN))
        pictures["eye_left"] = _whole_eye(directions, radius, rings, directions.new_tensor(_WHITE), 1.0)
    other = next(iter(pictures.values()))
    return {part: pictures[part] if part in pictures else other.flip(1) for part in EYES}


def _sight(view: View, side: str, ball: Eyeball) -> Sight | None:
    face, camera = view.face, view.camera
    upper, lower = face.landmarks[numbering.UPPER_LID[side]], face.landmarks[numbering.LOWER_LID[side]]
    height, width = (upper - lower).norm(dim=1).amax(), (upper[0] - upper[-1]).norm()
    back = camera.towards(ball.centre)
    # Past about 60 degrees the nose hides the far eye.
    facing = float(back[2] + 0.35 * back[0] * (1 if side == "left" else -1))
    shown = float(face.mask_at("skin", (upper + lower) / 2).mean())
    if height < max(_SHUT * float(width), 1.5) or facing < 0.2 or shown < 0.3:
        return None

    iris = _snapped_iris(face, side)
    middle = camera.project(ball.to_world(back))
    metres_per_pixel = (middle[2] if camera.perspective else 1) / camera.focal
    shift = (iris[0] - middle[:2]) * metres_per_pixel
    aimed_at = ball.to_world(back) + shift[0] * camera.rotation[0] - shift[1] * camera.rotation[1]
    towards = ball.hit(aimed_at, -camera.towards(aimed_at))
    towards = normalize(torch.cat([towards[:2], towards[2:].clamp(min=0.6)]), dim=0)

    spans = (iris[1:3] - iris[3:5]).norm(dim=1) / 2 * metres_per_pixel
    spans = spans.lerp(spans.amax(), 1 - face.stylized)  # a real iris is round
    radii = (spans / ball.axes[:2].norm(dim=1)).clamp(0.2, 0.85)
    return Sight(view, side, ball, towards, radii, float(height) * facing * shown)


def _snapped_iris(face: Face, side: str) -> Tensor:
    """The iris's landmarks [5,2], moved and scaled onto its edges against the white, if those show."""
    iris = face.landmarks[numbering.IRIS[side]]
    across, up = (iris[1] - iris[3]) / 2, (iris[2] - iris[4]) / 2
    reach = torch.linspace(0.6, 1.6, 21, device=iris.device)
    rows = iris.new_tensor([-0.25, 0, 0.25])[:, None, None] * up
    ends = []
    for direction in (across, -across):
        xy = iris[0] + reach[:, None] * direction + rows
        uv = (xy / xy.new_tensor(face.image.shape[1::-1])).to(face.image.device)
        white = sample(face.image, uv).amin((0, 2)).to(xy.device)  # the darkest row misses the catchlights
        white = white.square() / white.amax().clamp(min=0.1)  # so that the pupil's edge counts for less
        inside = torch.minimum(*_between_lids(face, side, xy[1, 2:-2])) > 0
        rise = (white[4:] - white[:-4]) * inside * (-((reach[2:-2] - 1) / 0.6).square()).exp()
        edge = (rise * 60).softmax(0) @ reach[2:-2]
        ends.append(1 + (edge - 1) * smoothstep(0.06, 0.12, rise.amax()))
    return iris[0] + across * (ends[0] - ends[1]) / 2 + (iris - iris[0]) * (ends[0] + ends[1]) / 2


def _painted(sight: Sight, directions: Tensor, keep: bool) -> Tensor:
    face = sight.view.face
    drawn = face.stylized
    xy = sight.view.camera.project(sight.ball.to_world(turned(directions, sight.towards)))[..., :2]
    colour = _read(face.image, xy, face.landmarks[numbering.EYE[sight.side]], len(directions))
    below_upper, above_lower = _between_lids(face, sight.side, xy)
    front = turned(directions, sight.towards) @ normalize(
        sight.view.camera.towards(sight.ball.centre) @ sight.ball.inverse, dim=0
    )
    usable = smoothstep(0.05, 0.25, front) * face.mask_at("skin", xy)
    # Lashes and their shadow reach much farther from the upper lid than from the lower one.
    clear = usable * smoothstep(0.03, 0.09, below_upper) * smoothstep(0.01, 0.04, above_lower)

    radius = _iris_radius(directions, sight.radii)
    sampled = clear + 1e-3 * usable * (torch.minimum(below_upper, above_lower) > 0)  # for narrow eyes
    rings = _rings(colour, radius, sampled)
    white = _white(colour, sampled * smoothstep(1.05, 1.25, radius))
    # A statue's eye is all one colour, and must not get a white or a pupil.
    darkest = _between_quantiles(colour[radius < 0.9], sampled[radius < 0.9] + 1e-9, 0.1, 0.3)
    natural = (1 - drawn) * float(smoothstep(0.25, 0.4, 1 - darkest.mean() / (white.mean() + 1e-3)))
    if not keep:
        white = white.lerp(_cleaned(white), natural)
    whole = _whole_eye(directions, radius, rings, white, natural)

    if keep:
        trust = usable * smoothstep(-0.05, -0.02, torch.minimum(below_upper, above_lower))
    else:
        brighter = (colour - whole).mean(-1)
        of_photo = smoothstep(0.95, 0.8, radius) * smoothstep(0.16, 0.06, brighter)
        of_drawing = smoothstep(1.3, 1.15, radius).maximum(smoothstep(-0.2, -0.1, brighter))  # but no lashes
        trust = clear * of_drawing.lerp(of_photo, natural)
    return whole.lerp(colour, trust[..., None])


@lru_cache(maxsize=2)
def _directions(size: int, device: torch.device) -> Tensor:
    return eye_directions(pixel_centres((size, size), device) / size)


def _read(image: Tensor, xy: Tensor, outline: Tensor, size: int) -> Tensor:
    """The picture at pixels `xy` [S,S,2] near an eye's `outline`, filtered if it is finer than `size`."""
    low, high = outline.aminmax(dim=0)
    margin, limit = (high - low).amax() * 0.2 + 2, xy.new_tensor([image.shape[1], image.shape[0]])
    low = (low - margin).floor().clamp(min=0).minimum(limit - 1)
    high = (high + margin).ceil().minimum(limit).maximum(low + 1)
    (left, top), (right, bottom) = low.long().tolist(), high.long().tolist()
    crop = resize(image[top:bottom, left:right], (min(bottom - top, size), min(right - left, size)))
    return sample(crop.to(xy.device), (xy - low) / (high - low))


def _between_lids(face: Face, side: str, xy: Tensor) -> tuple[Tensor, Tensor]:
    """How far pixels `xy` [...,2] lie inside the upper and the lower lid, as shares of the eye's width."""
    lids = face.landmarks[[numbering.UPPER_LID[side], numbering.LOWER_LID[side]], :]
    corner, along = lids[0, 0], lids[0, -1] - lids[0, 0]
    down = torch.stack([-along[1], along[0]]) * (1 if side == "right" else -1)
    frame = torch.stack([along, down], 1) / along.dot(along)
    lids, (x, y) = (lids - corner) @ frame, ((xy - corner) @ frame).unbind(-1)
    upper, lower = (piecewise_linear(lid[:, 0].cummax(0).values, lid[:, 1], x) for lid in lids)
    beyond = (x - x.clamp(0, 1)).abs()
    return y - upper - beyond, lower - y - beyond


def _iris_radius(directions: Tensor, radii: Tensor) -> Tensor:
    """0 in the middle of the iris and 1 on its rim: [S,S]."""
    return (directions[..., :2] / radii).norm(dim=-1) + 40 * (-directions[..., 2]).clamp(min=0)


def _usual_rings(colour: Tensor) -> Tensor:
    """An iris of `colour` [3], with a pupil and a darker rim: [rings,3]."""
    radius = torch.linspace(0, 1, _RINGS, device=colour.device)[:, None]
    return colour * (0.12 + 0.88 * smoothstep(0.28, 0.42, radius)) * (1 - 0.45 * smoothstep(0.75, 1, radius))


def _rings(colour: Tensor, radius: Tensor, weight: Tensor) -> Tensor:
    """The iris's colour by distance from its middle, without catchlights: [rings,3]."""
    inside = (radius < 0.92) & (weight > 0)
    colour, radius, weight = colour[inside], radius[inside], weight[inside]
    body = weight * smoothstep(0.35, 0.5, radius)
    if body.sum() < 1e-3:
        return _usual_rings(colour.new_tensor(_BROWN))
    brightness = colour.mean(1)
    usual = _usual_rings(_between_quantiles(colour, body, 0.25, 0.75))
    ring = (radius * (_RINGS - 1)).round().long()
    rings = usual
    for _ in range(2):
        kept = (weight / weight.amax() * smoothstep(0.25, 0.08, brightness - rings.mean(1)[ring]))[:, None]
        sums = colour.new_zeros(_RINGS, 4).index_add_(0, ring, torch.cat([colour * kept, kept], 1))
        doubt = 0.03 * sums[:, 3].amax() * torch.linspace(0.3, 1, _RINGS, device=ring.device)[:, None] + 1e-6
        rings = (sums[:, :3] + usual * doubt) / (sums[:, 3:] + doubt)
    # The rim would be mixed with the white.
    edge = round(0.85 * (_RINGS - 1))
    rings[edge:] = rings[edge] * torch.linspace(1, 0.7, _RINGS - edge, device=ring.device)[:, None]
    return rings


def _white(colour: Tensor, weight: Tensor) -> Tensor:
    """The colour [3] of the eye's white where it is best lit."""
    if weight.sum() < 1e-3:
        return colour.new_tensor(_WHITE)
    return _between_quantiles(colour[weight > 0], weight[weight > 0], 0.65, 0.95)


def _cleaned(white: Tensor) -> Tensor:
    """A photo's eye white lies in the lids' shade and takes their tint; this undoes about half of that."""
    clean = white.new_tensor(_WHITE)
    return white.lerp(clean * (white.amax() / clean.amax()) ** 0.35, 0.7)


def _between_quantiles(colours: Tensor, weight: Tensor, low: float, high: float) -> Tensor:
    """The mean [3] of the `colours` [N,3] whose brightness ranks between two weighted quantiles."""
    order = colours.sum(1).argsort()
    rank = weight[order].cumsum(0) / weight.sum()
    share = rank.clamp(low, high).diff(prepend=rank.new_tensor([low]))
    return share @ colours[order] / share.sum()


def _whole_eye(directions: Tensor, radius: Tensor, rings: Tensor, white: Tensor, natural: float) -> Tensor:
    """An eye with nothing in front of it. As `natural` goes to 1 it gains fibres and pink corners."""
    iris = sample(rings[None], (radius * (1 - 1 / _RINGS) + 0.5 / _RINGS)[..., None].expand(-1, -1, 2))
    angle = torch.atan2(directions[..., 1], directions[..., 0])
    fibres = (angle * 23).sin() * (angle * 37 + 3 * radius).sin() + 0.6 * (angle * 53 + 1).sin()
    iris = iris * (1 + 0.07 * natural * fibres * smoothstep(0.3, 0.5, radius))[..., None]
    corners = natural * smoothstep(0.9, 0.2, directions[..., 2:])
    white = white.lerp(white * white.new_tensor(_FLESH), corners)
    # Viewers draw no shadow of the upper lid, without which a white seems to glow.
    white = white * (1 - 0.3 * natural * smoothstep(-0.15, 0.45, directions[..., 1:2]))
    softness = 0.025 + 0.045 * natural
    return iris.lerp(white, smoothstep(1 - softness, 1 + softness, radius)[..., None])
