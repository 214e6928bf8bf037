"""What the parser makes of one square of a picture."""

from dataclasses import dataclass

from torch import Tensor

from ..networks.precision import autocast, quick_dtype
from .crop import Square, cut
from .dinov2 import patch_features
from .models import FaceModels
from .parser import KEY_POINTS, OUTSIDE, SIZE
from .warp import place_mean_face


@dataclass(frozen=True, eq=False)
class Reading:
    square: Square
    classes: Tensor  # [h,w,4] logits over the square, in the order of `parser.CLASSES`
    points: Tensor  # [K,2] `parser.KEY_POINTS`, in pixels of the whole picture
    scatter: Tensor  # [K] the doubt about each, in pixels
    presence: float  # logit that this is an upright head
    stylized: float  # 0..1

    def landmarks(self, models: FaceModels) -> Tensor:
        """All landmarks [478,2], from the key points alone."""
        return place_mean_face(KEY_POINTS, self.points, models.parser.mean_face)


def read_head(image: Tensor, square: Square, models: FaceModels) -> Reading:
    """Parses `square` of `image` [H,W,3]. This is the costly step of finding a face."""
    crop = cut(image, square, SIZE, models.device, OUTSIDE)[None]
    with autocast(models.device, quick_dtype(models.device)):
        features = patch_features(models.backbone, crop)
    parsed = models.parser(crop, features.float())
    points, scatter = parsed.points()
    return Reading(
        square,
        parsed.classes[0].movedim(0, -1),
        square.to_image(points[0]),
        scatter[0] * square.side,
        float(parsed.presence),
        float(parsed.stylized.sigmoid()),
    )
