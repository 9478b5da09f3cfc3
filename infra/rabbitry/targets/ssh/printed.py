"""Reading what scripts and `ssh -G` print."""

from collections import defaultdict


def fields(printed: str, separator: str = "=") -> defaultdict[str, list[str]]:
    """The values of each key, from lines of one key and one value."""
    found = defaultdict(list)
    for line in printed.splitlines():
        key, _, value = line.partition(separator)
        found[key].append(value)
    return found
