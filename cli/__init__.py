"""The `avatartex` command."""
