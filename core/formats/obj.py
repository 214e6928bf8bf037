"""Writing a finished head as Wavefront OBJ, with its MTL and pictures."""

from torch import Tensor

from ..asset.asset import Asset, Map, Material


def encode_obj(asset: Asset, stem: str = "head") -> dict[str, bytes]:
    """The files by name. Quads are kept, and the vertices are welded and in the template's order."""
    lines = ["# AvatarTex: metres, +Y up, facing +Z\n", f"mtllib {stem}.mtl\n", f"o {stem}\n"]
    lines += [_rows("v %.6f %.6f %.6f\n", asset.vertices), _rows("vn %.4f %.4f %.4f\n", asset.normals)]
    first_uv = 1
    for name, surface in (asset.surfaces | ({"extras": asset.extras} if asset.extras else {})).items():
        uvs = surface.uvs.clone()
        uvs[:, 1] = 1 - uvs[:, 1]
        lines += [_rows("vt %.6f %.6f\n", uvs), f"usemtl {name}\ns 1\n"]
        corners = [f"{v}/{uv}/{v}" for uv, v in enumerate((surface.vertex + 1).tolist(), first_uv)]
        lines += [f"f {' '.join(corners[p] for p in row if p >= 0)}\n" for row in surface.polygons.tolist()]
        first_uv += len(uvs)

    files = {f"{stem}.obj": "".join(lines).encode()}
    library = ["newmtl extras", "d 0", ""] if asset.extras else []
    for material in asset.materials.values():
        library += [f"newmtl {material.name}", *_settings(material)]
        for key, picture in _pictures(material).items():
            library.append(f"{key} {picture.name}.png")
            files[f"{picture.name}.png"] = picture.png
        library.append("")
    return {**files, f"{stem}.mtl": "\n".join(library).encode()}


def _rows(pattern: str, values: Tensor) -> str:
    return pattern * len(values) % tuple(values.flatten().tolist())


def _settings(material: Material) -> list[str]:
    if material.unlit:
        return ["Kd 1 1 1", "Ks 0 0 0", "illum 1"]  # the format has no unlit material: matte is nearest
    roughness = material.roughness
    if isinstance(roughness, Map):
        roughness = float(roughness.pixels.float().mean()) / 255
    return ["Kd 1 1 1", "Ks 0.3 0.3 0.3", f"Ns {1000 * (1 - roughness) ** 2:.0f}", "illum 2"]


def _pictures(material: Material) -> dict[str, Map]:
    # map_Bump is where Blender looks for a normal map.
    named = {"map_Kd": material.colour, "map_Bump": material.normal, "map_Pr": material.roughness}
    return {key: picture for key, picture in named.items() if isinstance(picture, Map)}
