"""The one error that is shown to the person at the terminal."""


class FatalError(Exception):
    """The program cannot go on, for a reason that its user can mend. Printed as one line, with no traceback."""
