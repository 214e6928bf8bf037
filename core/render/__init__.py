"""Cameras and rasterising."""
