"""What the user can fix."""


class InputError(ValueError):
    """A mistake in a file or a setting. The message names it and gives the cause."""


class UnknownTracksWarning(UserWarning):
    """A seed holds tracks that the model has no vector for."""
