"""Makes a template of a user's head: a guide is wrapped round it, and what that knows is carried over."""

import hashlib
import math
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional

from ..errors import AvatarTexError
from ..face import numbering
from ..face.find import FaceModels
from ..head import Head
from ..pixels import smoothstep
from ..progress import Progress, share, silent
from .expression import expression_offsets
from .lids import lid_edges
from .locate import NoHeadError
from .mesh import laplacian, vertex_normals
from .mesh_fit import fit_located
from .mesh_search import locate_in_renders
from .nearest import Finder
from .polygon_mesh import PolygonMesh, name_parts
from .similarity import similarity
from .solve import factor
from .surface import Surface, compact
from .symmetry import mirror_map
from .template import PARTS, Anchors, Template

_WELDED = ("skin", "sockets", "mouth")
_EYES, _TEETH = ("eye_left", "eye_right"), ("teeth_upper", "teeth_lower", "tongue")
_SAME_LAYOUT = 0.015  # median distance between the landmarks' UVs
_FLIP = torch.tensor([-1, 1, 1])


def prepare_template(
    mesh: PolygonMesh,
    guide: Template,
    models: FaceModels,
    add_parts: bool = True,
    progress: Progress = silent,
) -> Template:
    """`mesh` at life size and upright, with its vertex order, polygons and UVs.

    With `add_parts`, the eyeballs and teeth that it lacks are the guide's, after its own vertices.
    """
    mesh, guide = _wrapped(mesh, guide, models, share(progress, 0, 0.5))
    on_guide, trust = _matches(mesh, guide)
    parts = name_parts(mesh, trust > 0.5, guide)
    progress(0.6)

    # Everything that is known per vertex travels as columns of one table.
    regions = torch.stack(list(guide.regions.values()), 1)
    bases = torch.cat([guide.identity, guide.expressions]).transpose(0, 1).flatten(1)
    known = torch.cat([guide.vertices[guide.mirror] - guide.vertices * _FLIP, regions, bases], 1)
    table = _carried(mesh, parts, guide, known, on_guide, trust)
    mirror = mirror_map(mesh.vertices, mesh.polygons, mesh.vertices * _FLIP + table[:, :3])
    parts, table = _with_gums_on_teeth(mesh, parts, table, guide)
    mesh = replace(mesh, uvs=_in_one_tile(mesh, parts == PARTS.index("skin")))
    progress(0.9)

    if lent := _missing_parts(mesh, parts, guide) if add_parts else []:
        chosen = torch.isin(guide.parts, torch.tensor([PARTS.index(part) for part in lent]))
        used = guide.vertices_of(*lent)
        numbers, polygons = used.cumsum(0) - 1 + len(mesh.vertices), guide.polygons[chosen]
        mesh = PolygonMesh(
            mesh.name,
            torch.cat([mesh.vertices, guide.vertices[used]]),
            torch.cat([mesh.polygons, numbers[polygons].where(polygons >= 0, -1)]),
            torch.cat([mesh.uvs, guide.uvs[chosen]]),
        )
        parts, table = torch.cat([parts, guide.parts[chosen]]), torch.cat([table, known[used]])
        mirror = torch.cat([mirror, numbers[guide.mirror[used]]])
    return _assembled(mesh, parts, mirror, table[:, 3:], guide)


def _wrapped(
    mesh: PolygonMesh, guide: Template, models: FaceModels, progress: Progress
) -> tuple[PolygonMesh, Template]:
    """The mesh in the guide's frame, and the guide in the mesh's shape."""
    # Lashes and tear lines would hide the lids.
    used, triangles = compact(mesh.triangles(mesh.main_piece), len(mesh.vertices))
    try:
        located = locate_in_renders(
            Surface(mesh.vertices[used], triangles), guide, models, progress=share(progress, 0, 0.4)
        )
    except NoHeadError as error:
        raise AvatarTexError(
            f"No face was found on the largest piece of {mesh.name}. A template's skin must be one piece."
        ) from error
    vertices = fit_located(located, guide, False, share(progress, 0.4, 1))[0].vertices

    # Later stages take x = 0 for the plane of symmetry.
    face = guide.regions["face"] > 0.5
    level = similarity(vertices, (vertices + vertices[guide.mirror] * _FLIP) / 2, face.float())
    head = Head(guide, level(vertices))
    placed = replace(mesh, vertices=located.placement.then(level)(mesh.vertices))
    outwards = vertex_normals(placed.vertices, placed.triangles(mesh.main_piece)) * (
        placed.vertices - head.vertices.mean(0)
    )
    if outwards.sum() < 0:
        raise AvatarTexError(f"The faces of {mesh.name} point inwards. Flip its normals and export it again.")
    return placed, replace(guide, vertices=head.vertices, expressions=expression_offsets(head))


def _matches(mesh: PolygonMesh, guide: Template) -> tuple[Anchors, Tensor]:
    """The place on the guide's skin of each of the mesh's vertices, and how sure that is [V]."""
    normals = vertex_normals(mesh.vertices, mesh.triangles(mesh.piece >= 0))
    finder = Finder(guide.vertices, guide.triangles[guide.faces_of("skin")])
    anchors = finder.anchors(mesh.vertices, normals)
    distance = (anchors.on(guide.vertices) - mesh.vertices).norm(dim=1)
    agreement = (functional.normalize(anchors.on(finder.normals)) * normals).sum(1)
    reach = 0.002 + 0.003 * anchors.on(guide.regions["ears"][:, None])[:, 0]
    return anchors, smoothstep(reach * 1.5, reach / 2, distance) * smoothstep(0.5, 0.85, agreement)


def _carried(
    mesh: PolygonMesh, parts: Tensor, guide: Template, known: Tensor, on_guide: Anchors, trust: Tensor
) -> Tensor:
    """The guide's `known` values [G,C] at the mesh's vertices [V,C].

    Hidden skin takes them from its neighbours along the mesh, so that no vertex goes with the wrong lip.
    """

    def vertices_of(*names: str) -> Tensor:
        chosen = torch.isin(parts, torch.tensor([PARTS.index(name) for name in names]))
        return compact(mesh.corners[chosen], len(mesh.vertices))[0]

    def nearest(among: Tensor, points: Tensor) -> Tensor:
        return torch.from_numpy(KDTree(among.numpy()).query(points.numpy())[1])

    def spread(values: Tensor, weight: Tensor, polygons: Tensor) -> Tensor:
        held = 20 * weight.double().numpy()
        system = factor(sparse.diags(held) + laplacian(mesh.triangles(polygons), len(held)))
        return torch.from_numpy(system.solve(np.asfortranarray(values.numpy() * held[:, None]))).float()

    skin = vertices_of("skin")
    attached = torch.isin(mesh.piece, mesh.piece[parts == PARTS.index("skin")].unique())
    table = spread(on_guide.on(known), trust * skin + 1e-10, attached)
    loose = ~compact(mesh.corners[attached], len(skin))[0]
    table[loose] = table[skin][nearest(mesh.vertices[skin], mesh.vertices[loose])]
    for part in (*_EYES, *_TEETH):
        own, theirs = vertices_of(part), guide.vertices_of(part)
        table[own] = known[theirs][nearest(guide.vertices[theirs], mesh.vertices[own])]

    # Gums hold on to the teeth that they touch.
    gums, teeth = vertices_of("mouth") & loose, vertices_of(*_TEETH)
    if gums.any() and teeth.any():
        closest = nearest(mesh.vertices[teeth], mesh.vertices)
        touching = gums & ((mesh.vertices[teeth][closest] - mesh.vertices).norm(dim=1) < 0.002)
        table[gums] = spread(table[teeth][closest], touching + 1e-4, ~attached)[gums]
    return table


def _with_gums_on_teeth(
    mesh: PolygonMesh, parts: Tensor, table: Tensor, guide: Template
) -> tuple[Tensor, Tensor]:
    """A loose piece that spans both jaws joins the nearest row of teeth, and is placed with it."""
    attached = torch.isin(mesh.piece, mesh.piece[parts == PARTS.index("skin")].unique())
    gums = (parts == PARTS.index("mouth")) & ~attached
    teeth = (parts == PARTS.index("teeth_upper")) | (parts == PARTS.index("teeth_lower"))
    if not (gums.any() and teeth.any()):
        return parts, table
    middles, table = mesh.vertices[mesh.corners].mean(1).numpy(), table.clone()
    nearest = KDTree(middles[teeth]).query(middles[gums])[1]
    column = 3 + list(guide.regions).index("gums")
    table[mesh.corners[teeth], column], table[mesh.corners[gums], column] = 0, 1
    return parts.masked_scatter(gums, parts[teeth][nearest]), table


def _in_one_tile(mesh: PolygonMesh, skin: Tensor) -> Tensor:
    """The UVs [P,4,2]. Skin that is spread over several UDIM tiles gets them side by side in one."""
    used = (mesh.polygons >= 0)[skin, :, None]
    tile = ((mesh.uvs[skin] * used).sum(1) / used.sum(1)).floor()
    tiles, number = tile.unique(dim=0, return_inverse=True)
    across = math.ceil(math.sqrt(len(tiles)))
    cell = torch.stack([number % across, number // across], 1)
    uvs = mesh.uvs.clone()
    uvs[skin] = (uvs[skin] + (cell - tile)[:, None]) / torch.tensor([across, math.ceil(len(tiles) / across)])
    return uvs


def _missing_parts(mesh: PolygonMesh, parts: Tensor, guide: Template) -> list[str]:
    """Eyeballs are lent only to eyes that are open holes."""
    has = {PARTS[number] for number in parts.unique()}
    skin = Surface(mesh.vertices, mesh.triangles(parts == PARTS.index("skin")))
    marks = guide.landmarks.on(guide.vertices)
    open_eyes = all(lid_edges(skin, marks, side) is not None for side in numbering.EYE)
    return [*(_EYES if open_eyes and not has & {*_EYES} else ()), *(() if has & {*_TEETH} else _TEETH)]


def _assembled(mesh: PolygonMesh, parts: Tensor, mirror: Tensor, table: Tensor, guide: Template) -> Template:
    regions, bases = table[:, : len(guide.regions)], table[:, len(guide.regions) :]
    bases = bases.unflatten(1, (-1, 3)).transpose(0, 1).contiguous()
    template = replace(
        guide,
        name=mesh.name,
        vertices=mesh.vertices,
        polygons=mesh.polygons,
        uvs=mesh.uvs,
        parts=parts,
        mirror=mirror,
        identity=bases[: len(guide.identity)],
        expressions=bases[len(guide.identity) :],
    )
    skin = template.vertices_of("skin")
    named = {name: values.clamp(0, 1) for name, values in zip(guide.regions, regions.T, strict=True)}
    named = {
        name: values * (skin if guide.regions[name] @ guide.regions["skin"] > 0 else ~skin)
        for name, values in named.items()
    }
    named["skin"] = skin.float()
    joints = {
        name: _joint(mesh.vertices, skin, weights @ guide.vertices) for name, weights in guide.joints.items()
    }
    template = replace(template, regions=named, joints=joints, landmarks=_landmarks(template, guide))
    return replace(template, layout=_layout(template, guide))


def _landmarks(template: Template, guide: Template) -> Anchors:
    points, normals = (
        guide.landmarks.on(each) for each in (guide.vertices, vertex_normals(guide.vertices, guide.triangles))
    )
    eyes = template.faces_of(*_EYES)
    found = [
        Finder(template.vertices, template.triangles[faces]).anchors(
            points[own], functional.normalize(normals[own])
        )
        for faces, own in (
            (template.faces_of("skin"), slice(numbering.ON_SKIN)),
            (eyes if eyes.any() else template.faces_of(*_WELDED), slice(numbering.ON_SKIN, None)),
        )
    ]
    return Anchors(torch.cat([each.corners for each in found]), torch.cat([each.weights for each in found]))


def _joint(vertices: Tensor, skin: Tensor, place: Tensor) -> Tensor:
    """Weights [V] on the skin near `place` [3] that sum to 1 and average the vertices to it."""
    distance = (vertices - place).norm(dim=1)
    near = skin * (-((distance / (2 * distance[skin].min() + 0.01)) ** 2)).exp()
    terms = functional.pad((vertices - place) * 50, (0, 1), value=1)
    return near * (terms @ torch.linalg.solve((terms.T * near) @ terms, torch.tensor([0.0, 0, 0, 1])))


def _layout(template: Template, guide: Template) -> str:
    """The guide's if the features lie at the same UVs, or else a name that follows from the UVs."""

    def landmark_uvs(own: Template) -> Tensor:
        skin = own.faces_of("skin")
        uvs = torch.zeros(len(own.vertices), 2).index_put((own.triangles[skin],), own.triangle_uvs[skin])
        return own.landmarks[: numbering.ON_SKIN].on(uvs)

    if (landmark_uvs(template) - landmark_uvs(guide)).norm(dim=1).median() < _SAME_LAYOUT:
        return guide.layout
    steps = (
        (template.triangle_uvs[template.faces_of("skin")] * 4096).round().int().flatten(0, 1).unique(dim=0)
    )
    return "uv-" + hashlib.sha256(steps.numpy().tobytes()).hexdigest()[:10]
