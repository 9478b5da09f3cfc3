"""Python's garbage collector, in the processes that are rabbitry's alone."""

import gc


def collect_rarely() -> None:
    """A large topology is many objects that all stay, and the default scans them over and over."""
    gc.set_threshold(200_000)
