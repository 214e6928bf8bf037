"""A loose part that is modelled here: an eyeball or a row of teeth."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Piece:
    """Symmetric about x = 0, and already subdivided by `quads.catmull_clark`."""

    vertices: np.ndarray  # [V,3]
    quads: np.ndarray  # [P,4]
    uvs: np.ndarray  # [P,4,2] in 0..1
    regions: dict[str, np.ndarray] = field(default_factory=dict)  # [V] each
