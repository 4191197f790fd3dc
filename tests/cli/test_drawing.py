from xml.etree import ElementTree

import pytest

from orchestrator.drawing import mermaid, svg

SVG = "{http://www.w3.org/2000/svg}"


def outline(name="pay", label="APPROVE"):
    return {
        "nodes": [{"name": "START", "kind": "start"}, {"name": "end", "kind": "join"}, {"name": name, "kind": "node"}],
        "edges": [
            {"source": "START", "target": "end", "label": None},
            {"source": "end", "target": name, "label": label},
        ],
    }


def test_mermaid_draws_kinds_and_routes():
    assert mermaid(outline()).splitlines() == [
        "flowchart TD",
        '    n0(["START"])',
        '    n1{{"end"}}',
        '    n2["pay"]',
        "    n0 --> n1",
        '    n1 -->|"APPROVE"| n2',
    ]


def test_mermaid_text_cannot_end_its_quotes():
    assert 'n2["a#34;#93; #60;b#62;"]' in mermaid(outline(name='a"]\n<b>'))


@pytest.mark.parametrize("text", ["<b>bold</b>", '"quoted" & &amp; &#60;', r"\N \G back\\", "{a|b}", "über 返金"])
def test_svg_shows_names_and_labels_as_they_are(text):
    picture = ElementTree.fromstring(svg(outline(name=text, label=text)))
    assert [element.text.strip() for element in picture.iter(f"{SVG}text")].count(text) == 2


def test_svg_colours_a_node_and_says_its_status():
    picture = ElementTree.fromstring(svg(outline(), {"pay": "failed", "end": "nonsense"}))
    nodes = [group for group in picture.iter(f"{SVG}g") if group.get("class", "").startswith("node")]
    assert [group.get("class") for group in nodes] == ["node", "node", "node failed"]
    assert [text.text for text in nodes[2].iter(f"{SVG}text")] == ["pay", "failed"]
    assert "#fee2e2" in {element.get("fill") for element in nodes[2].iter()}
