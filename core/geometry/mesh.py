"""Queries on triangle meshes, given as `vertices` [V,3] and `triangles` [F,3]."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor


def face_normals(vertices: Tensor, triangles: Tensor) -> Tensor:
    """Normals [F,3] whose length is twice the triangle's area."""
    a, b, c = vertices[triangles].unbind(1)
    return torch.linalg.cross(b - a, c - a)


def vertex_normals(vertices: Tensor, triangles: Tensor) -> Tensor:
    """Smooth unit normals [V,3], weighted by area."""
    normals = face_normals(vertices, triangles).repeat_interleave(3, 0)
    summed = torch.zeros_like(vertices).index_add(0, triangles.flatten(), normals)
    return torch.nn.functional.normalize(summed, dim=1, eps=1e-20)


def edges(triangles: Tensor) -> tuple[Tensor, Tensor]:
    """Each edge once [E,2], lower index first, and the edge from each corner to the next [F,3]."""
    following, count = triangles.roll(-1, 1), int(triangles.max()) + 1
    keys = torch.minimum(triangles, following) * count + torch.maximum(triangles, following)
    keys, of_face = keys.unique(return_inverse=True)
    return torch.stack([keys // count, keys % count], 1), of_face


def laplacian(triangles: Tensor, count: int) -> sparse.csr_matrix:
    """The graph Laplacian (degree less adjacency) over `count` vertices."""
    a, b = edges(triangles.cpu())[0].numpy().T
    adjacency = sparse.csr_matrix((np.ones(len(a)), (a, b)), (count, count))
    return sparse.csr_matrix(sparse.csgraph.laplacian(adjacency + adjacency.T))


def cotangent_laplacian(vertices: Tensor, triangles: Tensor) -> tuple[sparse.csr_matrix, np.ndarray]:
    """The Laplacian with its weights kept positive, and the area [V] round each vertex."""
    doubled = face_normals(vertices, triangles).norm(dim=1, keepdim=True).clamp(min=1e-12)
    corners = vertices[triangles]
    cotangents = ((corners.roll(-1, 1) - corners) * (corners.roll(-2, 1) - corners)).sum(-1) / doubled
    ends = (triangles.roll(-1, 1).flatten().numpy(), triangles.roll(-2, 1).flatten().numpy())
    links = sparse.csr_matrix((cotangents.flatten().double().numpy() / 2, ends), (len(vertices),) * 2)
    links = links + links.T
    links.data = links.data.clip(0.02, 20)
    areas = np.bincount(
        triangles.flatten().numpy(), (doubled / 6).expand(-1, 3).flatten().numpy(), len(vertices)
    )
    return sparse.csr_matrix(sparse.csgraph.laplacian(links)), areas + 1e-12
