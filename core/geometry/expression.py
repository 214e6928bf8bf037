"""Giving a head an expression."""

import torch
from torch import Tensor

from ..head import Head, View


def expression_offsets(head: Head) -> Tensor:
    """The template's expressions for this head: [E,V,3]."""
    return head.template.expressions


def posed(head: Head, view: View) -> Tensor:
    """The head's vertices [V,3] with the expression that it has in `view`."""
    vertices = head.vertices + torch.tensordot(view.expression, expression_offsets(head), 1)
    return vertices if view.residual is None else vertices + view.residual
