"""The error that the commands show as one line."""


class InputError(ValueError):
    """The user's data, settings or files are at fault, and the message says how."""
