"""Unique3D: four views and their normal maps from one picture, and a mesh from those."""
