"""What shows of a head, found by Embree's ray caster and not by our rasteriser."""

import numpy as np
import torch
import trimesh

from avatartex.core.render.camera import Camera

SIDES = ((0, 0), (35, 0), (-35, 0), (0, 25), (0, -25))


def share_showing(asset, weights, material, centre, half, sides=SIDES):
    """The largest share of a window of `half` (width, height) metres round `centre` that `material` fills."""
    vertices = asset.morphed(weights)[0].numpy()
    parts = [surface.vertex[surface.triangles] for surface in asset.surfaces.values()]
    wanted = np.concatenate(
        [[name == material] * len(part) for name, part in zip(asset.surfaces, parts, strict=True)]
    )
    if material == "mouth":  # but not the pocket in its first square, which is the inside of the lips too
        surface = asset.surfaces["mouth"]
        wanted[wanted] = surface.uvs[surface.triangles[:, 0], 0] > 0.25
    mesh = trimesh.Trimesh(vertices * 1000, torch.cat(parts).numpy(), process=False)
    grid = torch.cartesian_prod(
        *(torch.linspace(-extent, extent, n) for extent, n in zip(half, (67, 181), strict=True))
    )
    shares = []
    for yaw, pitch in sides:
        axes = Camera.orbit(centre, 1, (1, 1), yaw, pitch).rotation
        origins = (centre + grid @ axes[:2] + axes[2]).numpy() * 1000
        face = mesh.ray.intersects_first(origins, np.tile(-axes[2].numpy(), (len(origins), 1)))
        shares.append(float((wanted[face] & (face >= 0)).mean()))
    return max(shares)


def eyeball_showing(asset, head, weights, sides=SIDES):
    centre = head.template.landmarks[[159, 386]].on(head.vertices).mean(0)
    return share_showing(asset, weights, "eyes", centre, (0.065, 0.03), sides)


def teeth_showing(asset, head, weights, sides=SIDES):
    centre = head.template.landmarks[[13]].on(head.vertices)[0]
    return share_showing(asset, weights, "mouth", centre, (0.045, 0.025), sides)
