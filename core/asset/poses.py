"""Expression weights as people type them."""

import re
import unicodedata
from collections.abc import Collection
from difflib import get_close_matches

from ..errors import AvatarTexError

Pose = dict[str, float]

_ENTRY = re.compile(r"([^\W\d][\w.]*)(?:\s*[=:]?\s*(-?(?:\d+(?:[.,]\d+)?|\.\d+)(?:[eE]-?\d+)?)(?![\w.]))?")
_PUNCTUATION = re.compile("[\"'{}\u2018\u2019\u201c\u201d\ufeff\u200b]")  # so that JSON can be pasted in
_WEIGHTS = (-1, 2)


def parse_poses(text: str, names: Collection[str]) -> list[Pose]:
    """Reads "jawOpen=0.4, eyeBlink -> mouthSmile=1": poses between arrows, each a list of weights.

    A name alone has weight 1, and a name without Left or Right sets both sides.
    """
    text = _PUNCTUATION.sub("", unicodedata.normalize("NFKC", text)).replace("\u2212", "-")
    return [_pose(part, names) for part in re.split("->|\u2192", text)]


def blended(poses: list[Pose], frames: int) -> list[Pose]:
    """A pose for each frame, passing evenly through `poses` from the first to the last."""
    mixed = []
    for frame in range(frames):
        place = frame / max(frames - 1, 1) * (len(poses) - 1)
        weights: Pose = {}
        for index, pose in enumerate(poses):
            for name, weight in pose.items():
                weights[name] = weights.get(name, 0) + weight * max(1 - abs(place - index), 0)
        mixed.append(weights)
    return mixed


def expressions_called(name: str, names: Collection[str]) -> list[str]:
    """Those of `names` that `name` stands for, in any case of letters."""
    wanted = {name.lower() + side for side in ("", "left", "right")}
    if found := [known for known in names if known.lower() in wanted]:
        return found
    near = get_close_matches(name, names, 3, 0.4)
    advice = f"Try {', '.join(near)}." if near else "Leave it out; the node's help lists the built-in names."
    raise AvatarTexError(f"This head has no expression called {name[:60]!r}. {advice}")


def _pose(text: str, names: Collection[str]) -> Pose:
    if rest := re.sub(r"[\s,;]+", " ", _ENTRY.sub("", text)).strip():
        raise AvatarTexError(
            f"Cannot read {rest[:60]!r} in the weights. Write them like jawOpen=0.5, eyeBlink=1."
        )
    pose: Pose = {}
    for name, number in _ENTRY.findall(text):
        weight = float(number.replace(",", ".") or 1)
        if not _WEIGHTS[0] <= weight <= _WEIGHTS[1]:
            raise AvatarTexError(
                f"The weight of {name[:60]} is {weight:g}. Use 0 for none and 1 for all of it."
            )
        pose |= dict.fromkeys(expressions_called(name, names), weight)
    return pose
