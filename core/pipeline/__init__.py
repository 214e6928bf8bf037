"""The stages in order, for the command line and for Python."""
