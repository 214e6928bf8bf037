"""One face in one picture."""

from dataclasses import dataclass, field

from torch import Tensor

from ..pixels import sample


@dataclass(frozen=True, eq=False)
class Face:
    """Positions are in pixels of the whole image.

    The masks cover only `window`, at a resolution of their own, so that a huge picture costs no
    more than a small one. They are 0..1:

    - "person": everything but the background.
    - "skin": the bare surface of face, ears and neck, with brows, eyes, lips and beard.
    - "hair": the hair of the scalp, wherever it hangs.

    What is person but neither skin nor hair (clothes, hats, hands, spectacle frames) is not used.
    """

    image: Tensor  # [H,W,3] sRGB
    landmarks: Tensor  # [478,2], named in `numbering`
    depths: Tensor | None  # [478] in pixels, larger is farther; None where no detector gave them
    weights: Tensor  # [478] trust in each landmark, from 0 (a guess) to 1
    window: tuple[int, int, int, int]  # left, top, right, bottom: inside the image, round the head
    masks: dict[str, Tensor]  # [h,w] each
    pins: dict[int, tuple[float, float]] = field(default_factory=dict)  # the user's, by landmark
    stylized: float = 0.0  # from 0 for human proportions to 1 for anime

    @property
    def drawn(self) -> float:
        """1 for a face so stylized that it has no anatomy but eyes, a mouth and an outline."""
        return min(max((self.stylized - 0.3) / 0.4, 0), 1)

    def mask_at(self, name: str, xy: Tensor) -> Tensor:
        """The mask at pixels `xy` [...,2], 0 outside the window: [...]."""
        corner, far = xy.new_tensor(self.window).view(2, 2)
        uv = (xy - corner) / (far - corner)
        return sample(self.masks[name][..., None], uv)[..., 0] * ((uv >= 0) & (uv <= 1)).all(-1)
