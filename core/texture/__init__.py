"""The texture stages, in UV space."""
