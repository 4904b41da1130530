"""Links into the manual, from its own pages and from the product's messages."""

import re

import pytest
from markdown_it import MarkdownIt

from tests.support.tools import CHECKOUT

PAGES = [*sorted(CHECKOUT.glob("*.md")), *sorted((CHECKOUT / "docs").rglob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    """Yield the file and the anchor of each link or picture that stays in this repository."""
    for block in tokens(page):
        for token in block.children or ():
            target = token.attrs.get("href") or token.attrs.get("src")
            if target and "://" not in target:
                path, _, anchor = target.partition("#")
                yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """Return the anchors that forges make of the page's headings."""
    found = tokens(page)
    titles = [found[at + 1].content for at, each in enumerate(found) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_every_link_leads_somewhere(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_every_page_that_the_product_names_is_there():
    files = [
        file
        for folder in ("forgebot", "aaau", "agents", "config")
        for pattern in ("*.py", "*.toml", "*.html")
        for file in (CHECKOUT / folder).rglob(pattern)
    ]
    page = re.compile(r"docs/(?:start|guides|reference)/[\w-]+\.md")
    named = {name for file in files for name in page.findall(file.read_text())}
    assert named
    assert [name for name in named if not (CHECKOUT / name).exists()] == []
