"""The errors that users see. Each message names the cause and the fix."""


class StagewiseError(Exception):
    """Base of the errors below."""

    exit_status = 1


class InputError(StagewiseError):
    """A file, a model name or a setting is wrong."""

    exit_status = 2


class RunError(StagewiseError):
    """The machine or the cluster failed. Finished work is kept, and nothing is scored."""
