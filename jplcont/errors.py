"""The one exception that means "the user can fix this"."""


class InputError(ValueError):
    """A mistake in a file or a setting. The message names it and gives the cause."""
