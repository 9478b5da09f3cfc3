"""A cluster file in the making, with an account of what did not go in as it was."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from rabbitry.errors import KeyPath
from rabbitry.progress import some_of
from rabbitry.spec.source import steps
from rabbitry.spec.versions import Version

TRANSLATED, LEFT_OUT, TO_DO = "translated", "left out", "to do"


@dataclass
class Draft:
    version: Version
    data: dict[str, Any] = field(default_factory=dict)
    knows_plugins: bool = False
    """Whether an enabled_plugins file was among the input."""
    _subjects: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))

    def get(self, *path: str) -> Any:
        trail = steps(self.data, path)
        return trail[-1][0][trail[-1][1]] if len(trail) == len(path) else None

    def put(self, *path: str, value: Any) -> None:
        parent = self.data
        for key in path[:-1]:
            parent = parent.setdefault(key, {})
        parent[path[-1]] = value

    def remove(self, path: KeyPath) -> None:
        """With the containers that this leaves empty."""
        for container, key in reversed(steps(self.data, path)):
            del container[key]
            if container:
                break

    def translated(self, subject: str, how: str) -> None:
        self._subjects[TRANSLATED, how].append(subject)

    def left_out(self, subject: str, why: str) -> None:
        self._subjects[LEFT_OUT, why].append(subject)

    def to_do(self, subject: str, what: str) -> None:
        self._subjects[TO_DO, what].append(subject)

    def report(self) -> list[str]:
        """One line for each reason, with what needs the user's attention last."""
        return [
            f"{kind}: {some_of(list(dict.fromkeys(subjects)))}: {reason}"
            for wanted in (TRANSLATED, LEFT_OUT, TO_DO)
            for (kind, reason), subjects in self._subjects.items()
            if kind == wanted
        ]
