"""Sparse linear algebra on meshes. It runs on the CPU, whatever the device."""

from scipy import sparse
from scipy.sparse import linalg


def factor(matrix: sparse.spmatrix) -> linalg.SuperLU:
    """Factors a symmetric positive definite matrix, several times faster than SuperLU's defaults."""
    return linalg.splu(
        sparse.csc_matrix(matrix, dtype=float),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
