"""TexHub: making a set of textures, and training on it."""
