"""Renders the pages from templates, which escape every value."""

from __future__ import annotations

import unicodedata
from typing import Any
from urllib.parse import quote

import jinja2
from starlette.responses import HTMLResponse

from cluster import config, options
from cluster.dashboard import charts, fields, graphs, tree
from cluster.dashboard.backend import Backend
from cluster.output import printable
from cluster.output.figures import counted, seconds_text, size_text

LONGEST_KEY = 200  # characters shown; a key can be 64 MiB


def render(backend: Backend, template: str, code: int = 200, **values: Any) -> HTMLResponse:
    values = {"overview": values.get("overview") or backend.overview(), "backend": backend, **values}
    return HTMLResponse(_templates.get_template(template).render(values).encode(errors="backslashreplace"), code)


def frame() -> str:
    """Returns what every page has around its content. It needs no token, and so must hold no data."""
    return _templates.get_template("base.html").render(overview=None)


def key_text(key: str, longest: int = LONGEST_KEY) -> str:
    """Shortens a key to one line, and spells out its invisible characters."""
    if key == " ":
        return "␣"
    if len(key) == 1 and unicodedata.category(key) in ("Zs", "Cf"):
        return f"U+{ord(key):04X}"
    return printable(key[:longest]) + "…" * (len(key) > longest)


def share(part: int, whole: int) -> str:
    percent = 100 * part / (whole or 1)
    return "<0.01%" if 0 < percent < 0.005 else f"{percent:.2f}%"


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("cluster.dashboard"),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(key=key_text, message=fields.message, printable=printable)
_templates.filters.update(counted=counted, number="{:,}".format, seconds=seconds_text, share=share, size=size_text)
_templates.filters["url"] = lambda name: f"/results/{quote(name, safe='', errors='replace')}"
_templates.globals.update(charts=charts, config=config, graphs=graphs, labels=fields.LABELS, options=options, tree=tree)
