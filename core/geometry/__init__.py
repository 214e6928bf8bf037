"""Templates, and fitting them to portraits and meshes."""
