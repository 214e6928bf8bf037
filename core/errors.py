"""The errors that users read."""


class AvatarTexError(ValueError):
    """A problem that the user can fix. Its text names the cause and the next step."""


class SetupError(AvatarTexError):
    """No other input would fare better, so a batch stops at this."""
