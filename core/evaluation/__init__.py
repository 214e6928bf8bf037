"""Scoring textures against their portraits, and the paper's ablations."""
