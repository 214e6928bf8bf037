"""Finding a face in a picture: landmarks and masks."""
