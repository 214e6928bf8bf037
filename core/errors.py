"""The error that users read."""


class AvatarTexError(ValueError):
    """A problem that the user can fix. Its text names the cause and the next step."""
