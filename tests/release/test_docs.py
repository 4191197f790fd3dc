"""The docs' examples load and run, and their links lead somewhere."""

import re
import subprocess
import sys

import pytest

from orchestrator.testing import Harness
from tests.support.cluster import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_load_as_a_worker_loads_them(page, tmp_path):
    for number, code in enumerate(examples(page)):
        (tmp_path / f"example_{number}.py").write_text(code)
    load = (
        "import pathlib; from orchestrator.authoring.catalog import Catalog\n"
        "for file in pathlib.Path().glob('*.py'): Catalog.load([file.stem]).announcements()"
    )
    done = subprocess.run([sys.executable, "-c", load], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("cents", "answer", "outcome"), [(4999, None, "paid 4999"), (9900, True, "paid 9900"), (9900, False, "denied")]
)
def test_the_readme_flow(cents, answer, outcome, tmp_path, monkeypatch):
    (tmp_path / "readme_payout.py").write_text(examples(PAGES[0])[0])
    monkeypatch.syspath_prepend(tmp_path)
    with Harness("readme_payout") as harness:
        run = harness.start("payout", {"order_id": "A-1", "cents": cents})
        if answer is not None:
            (request,) = run.wait().requests
            harness.answer(request.id, answer)
        assert run.result().startswith(outcome)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
