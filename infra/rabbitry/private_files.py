"""Files on the operator's machine that hold secrets."""

import os
import tempfile
from pathlib import Path

from rabbitry.errors import RabbitryError

DRAFT_SUFFIX = ".tmp"


def write_private(file: Path, text: str) -> None:
    """Atomically, and with mode 0600."""
    try:
        descriptor, draft = tempfile.mkstemp(dir=file.parent, suffix=DRAFT_SUFFIX)
        with os.fdopen(descriptor, "w", encoding="utf-8") as stream:
            stream.write(text)
        Path(draft).replace(file)
    except OSError as error:
        raise RabbitryError(f"cannot write {file}: {error.strerror}") from None
