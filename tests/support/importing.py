"""Importing files that a test writes, and reading the result as `up` would."""

import json

from rabbitry.operations.importing import import_files
from rabbitry.plan import checks
from rabbitry.spec.source import Source
from rabbitry.spec.versions import Version


def write(folder, files):
    for name, content in files.items():
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return [folder / name for name in files]


class Result:
    def __init__(self, folder, files, version="4.2", **options):
        imported = import_files(write(folder, files), Version.parse(version), **options)
        self.text, self.report = imported.text, "\n".join(imported.report)
        (file,) = write(folder, {"imported.yaml": self.text})
        checked = checks.check(Source.read(file))
        assert checked.faults == []
        self.spec = checked.spec
