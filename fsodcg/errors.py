"""The one exception that means "the user can fix this"."""


class InputError(ValueError):
    """A mistake in what the user gave. The message is one line: the cause, then the remedy."""
