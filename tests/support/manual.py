"""The examples in the manual's pages."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language="yaml"):
    return re.findall(rf"```{language}\n(.*?)```", Path(ROOT, page).read_text(), re.DOTALL)


def cluster_files(page):
    """One for each YAML block. A block's top-level keys lie over those of the blocks before."""
    keys, files = {"name": "name: manual\n"}, []
    for block in blocks(page):
        keys |= {key: text for text, key in re.findall(r"^((\w+):.*\n(?:\W.*\n)*)", block, re.M)}
        files.append("".join(keys.values()))
    return files
