"""The docs' examples load and run, their links lead somewhere, and the reference leaves nothing out."""

import re
import subprocess
import sys

import pytest
import typer

from orchestrator import Client, Run, Settings
from orchestrator.cli import app
from orchestrator.testing import Harness
from orchestrator.web import api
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


def reference(name):
    return (ROOT / "docs" / name).read_text()


def test_every_setting_is_in_the_reference():
    documented = set(re.findall(r"`ORCHESTRATOR_(\w+)`", reference("settings.md")))
    assert documented == {name.upper() for name in Settings.model_fields}


def test_every_command_is_in_the_reference():
    for name, command in typer.main.get_command(app).commands.items():
        usages = " ".join(re.findall(rf"`{name}(?: [^`]*)?`", reference("commands.md")))
        assert usages, name
        assert [below for below in getattr(command, "commands", ()) if below not in usages] == []


def test_every_route_is_in_the_reference():
    def unnamed(paths):
        return {re.sub(r"\{.*?\}", "{}", path) for path in paths}

    first_cells = " ".join(re.findall(r"^\| (`[A-Z]+[ `].*?) \|", reference("http-api.md"), re.MULTILINE))
    served = [route.path for router in api.ROUTERS for route in router.routes]
    assert unnamed(re.findall(r"/[^`]+", first_cells)) == unnamed([*served, "/openapi.json"])


def test_every_method_of_the_client_is_in_the_reference():
    documented = re.findall(r"`(?:client\.|run\.)?(\w+)[`(]", reference("client.md"))
    assert [name for name in {*vars(Client), *vars(Run)} if name[0] != "_" and name not in documented] == []
