"""Why a host cannot be worked on. Callers tell a host that is gone from one that says no."""

from rabbitry.errors import RabbitryError


class SshError(RabbitryError):
    pass


class NoAnswer(SshError):
    """The host is off, cut off, or its connection dropped."""


class Impostor(SshError):
    """Another machine answers at the host's address."""


class Denied(SshError):
    """The host, or a jump host, is there, and will not let rabbitry in."""
