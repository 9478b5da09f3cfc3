"""The outcome of a check or a drill, and its JUnit form."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

Status = Literal["passed", "failed", "skipped"]

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class Result:
    name: str
    status: Status
    detail: str
    seconds: float


def junit(suite: str, results: Sequence[Result]) -> str:
    statuses = [result.status for result in results]
    root = ElementTree.Element("testsuites")
    element = ElementTree.SubElement(
        root,
        "testsuite",
        name=suite,
        tests=str(len(results)),
        failures=str(statuses.count("failed")),
        errors="0",
        skipped=str(statuses.count("skipped")),
    )
    for result in results:
        case = ElementTree.SubElement(
            element, "testcase", classname=suite, name=result.name, time=f"{result.seconds:.3f}"
        )
        detail = _NOT_IN_XML.sub("\ufffd", result.detail)
        if result.status != "passed":
            tag = "failure" if result.status == "failed" else "skipped"
            ElementTree.SubElement(case, tag, message=detail)
        ElementTree.SubElement(case, "system-out").text = detail
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=False) + "\n"
