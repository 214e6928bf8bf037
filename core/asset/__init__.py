"""The finished head: mesh, materials, expressions and skeleton, and pictures of it."""
