"""The docs lead nowhere that does not exist."""

import re

import pytest

from tests.support.harness import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/*.md")])


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page):
    """Returns the headings as GitHub spells them in a link."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page))
    assert [link for link in links if not leads_somewhere(link, page)] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(\w+\.md)\)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


def test_every_page_that_the_source_names_exists():
    named = {name for file in ROOT.glob("cluster/**/*.py") for name in re.findall(r"docs/\w+\.md", file.read_text())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_every_path_that_the_architecture_names_exists():
    named = re.findall(r"`([\w/]+(?:/|\.py|\.lua))`", prose_of(ROOT / "docs/architecture.md"))
    known = [f"{path}{'/' * path.is_dir()}" for path in (ROOT / "cluster").rglob("*")]
    missing = [name for name in named if not any(path.endswith(f"/{name}") for path in known)]
    assert named and [name for name in missing if not (ROOT / name).exists()] == []
