"""The manual's pages, parsed. docs/testing.md explains the marks that their code blocks carry."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    code: str
    marks: dict[str, str]
    #: The `text` block that follows it, if any.
    output: str | None

    def __str__(self):
        gpu = "-gpu" if "gpu" in self.needs else ""
        return f"{self.page.name}:{self.line}{gpu}"

    @property
    def needs(self):
        return self.marks.get("needs", "").replace(",", " ").split()

    @property
    def file_name(self):
        named = re.match(r"(?:#|//) ([\w/.]+\.\w+)\n", self.code)
        return named and named[1]


@functools.cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks(page):
    found = tokens(page)
    for before, token, after in zip([None, *found], found, [*found[1:], None], strict=False):
        if token.type != "fence" or (token.info == "text" and before.type == "fence"):
            continue
        marks = dict(re.findall(r"<!-- ([a-z ]+): (.+) -->", before.content))
        output = after.content if after and after.info == "text" else None
        yield Block(page, token.map[0] + 1, token.info, token.content, marks, output)


def spans(page):
    return [child for token in tokens(page) for child in token.children or ()]


def links(page):
    targets = (span.attrs.get("href") or span.attrs.get("src") for span in spans(page))
    return list(filter(None, targets))


def anchors(page):
    """As GitHub makes them of the headings."""
    found = tokens(page)
    titles = [found[i + 1].content for i, token in enumerate(found) if token.type == "heading_open"]
    return [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles]


def table(page, heading):
    """The rows of the first table under a heading, as lists of cells without backticks."""
    text = (ROOT / "docs" / page).read_text().split(f"# {heading}\n")[1]
    lines = re.search(r"(^\|.*\n)+", text, re.MULTILINE)[0].replace("`", "").splitlines()
    return [[cell.strip() for cell in line.strip("|").split(" | ")] for line in lines[2:]]
