"""Pictures of a flow, as Mermaid text and as SVG, from the plain outline that workers announce.

An outline is `{"nodes": [{"name", "kind"}], "edges": [{"source", "target", "label"}]}`. Nodes are drawn under made-up
ids, so a name or a label is only ever text.
"""

from collections.abc import Mapping
from typing import Any

Outline = Mapping[str, Any]

_MERMAID_SHAPES = {
    "start": ("([", "])"),
    "join": ("{{", "}}"),
    "workflow": ("[[", "]]"),
    "parallel": ("[/", "/]"),
    "agent": ("(", ")"),
}
_GRAPHVIZ_SHAPES = {"start": "oval", "join": "hexagon", "workflow": "component", "parallel": "box3d", "agent": "note"}
# Fill, then border.
_COLOURS = {
    "running": ("#dbeafe", "#1d4ed8"),
    "waiting": ("#fef3c7", "#b45309"),
    "completed": ("#dcfce7", "#15803d"),
    "failed": ("#fee2e2", "#b91c1c"),
    "cancelled": ("#e5e7eb", "#4b5563"),
    "stuck": ("#f3e8ff", "#7e22ce"),
}
_PLAIN = ("#ffffff", "#64748b")
_FONT = "Helvetica"


def mermaid(outline: Outline) -> str:
    ids = _ids(outline)
    lines = ["flowchart TD"]
    for node in outline["nodes"]:
        left, right = _MERMAID_SHAPES.get(node["kind"], ("[", "]"))
        lines.append(f"    {ids[node['name']]}{left}{_mermaid_text(node['name'])}{right}")
    for edge in outline["edges"]:
        label = f"|{_mermaid_text(edge['label'])}|" if edge.get("label") else ""
        lines.append(f"    {ids[edge['source']]} -->{label} {ids[edge['target']]}")
    return "\n".join(lines) + "\n"


def svg(outline: Outline, statuses: Mapping[str, str] | None = None) -> str:
    """One `<svg>` element, fit for a file or a page. A node named in `statuses` is coloured and says its status."""
    import pygraphviz

    ids = _ids(outline)
    graph = pygraphviz.AGraph(name="flow", directed=True, strict=False, bgcolor="white", pad=0.15, ranksep=0.35)
    graph.node_attr.update(fontname=_FONT, fontsize=12, fontcolor="#0f172a", style="rounded,filled", margin="0.18,0.08")
    graph.edge_attr.update(fontname=_FONT, fontsize=10, fontcolor="#334155", color=_PLAIN[1], arrowsize=0.7)
    for node in outline["nodes"]:
        label = _graphviz_text(node["name"])
        attributes = {}
        status = (statuses or {}).get(node["name"], "")
        if status in _COLOURS:
            label += f"\\n{status}"
            attributes["class"] = status
        fill, border = _COLOURS.get(status, _PLAIN)
        if shape := _GRAPHVIZ_SHAPES.get(node["kind"]):
            attributes["style"] = "filled"
        graph.add_node(
            ids[node["name"]],
            label=label,
            tooltip=label,
            shape=shape or "box",
            fillcolor=fill,
            color=border,
            **attributes,
        )
    for edge in outline["edges"]:
        label = f" {_graphviz_text(edge['label'])} " if edge.get("label") else ""
        graph.add_edge(ids[edge["source"]], ids[edge["target"]], label=label)
    document: str = graph.draw(format="svg", prog="dot").decode()
    return document[document.index("<svg") :]


def _ids(outline: Outline) -> dict[str, str]:
    return {node["name"]: f"n{number}" for number, node in enumerate(outline["nodes"])}


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _mermaid_text(text: str) -> str:
    return '"' + "".join(c if c.isalnum() or c in " _-.," else f"#{ord(c)};" for c in _printable(text)) + '"'


def _graphviz_text(text: str) -> str:
    # Graphviz reads entities and backslash escapes in a label, and takes one in angle brackets for markup.
    return _printable(text).replace("&", "&amp;").replace("<", "&lt;").replace("\\", "\\\\")
