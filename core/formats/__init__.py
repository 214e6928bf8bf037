"""Reading and writing files. Axes are flipped here and nowhere else."""
