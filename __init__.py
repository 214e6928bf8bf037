"""AvatarTex: one portrait becomes a textured head."""
