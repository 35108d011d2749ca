"""Renders the pages from templates, which escape every value, and sends files."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO
from urllib.parse import quote, urlencode

import jinja2
import pyarrow as pa
from starlette.responses import HTMLResponse, Response, StreamingResponse

from cluster import config, options
from cluster.dashboard import charts, fields, labels, tree
from cluster.dashboard.backend import Backend, Overview
from cluster.inputs.stopwords import LANGUAGES
from cluster.messages import from_stored, with_marks
from cluster.options.values import require_choice
from cluster.output import printable
from cluster.output.figures import counted, seconds_text, share_text, size_text
from cluster.output.files import Sink, write_table
from cluster.results.folders import version_of

DOWNLOADS = ("csv", "tsv", "jsonl", "parquet")
DOWNLOAD_IN_MEMORY = 64 * config.MIB  # so that most downloads work on a full disk
LONGEST_LINK = 1000  # characters of a key that an address can hold


def render(
    backend: Backend, template: str, code: int = 200, overview: Overview | None = None, **values: Any
) -> HTMLResponse:
    page = _templates.get_template(template).render(values, backend=backend, overview=overview or backend.overview())
    return HTMLResponse(page.encode(errors="backslashreplace"), code)


def frame() -> str:
    """Returns what every page has around its content. It needs no token, and so must hold no data."""
    return _templates.get_template("base.html").render(overview=None)


def download_of(batches: Iterable[pa.RecordBatch], schema: pa.Schema, name: str, query: fields.Fields) -> Response:
    """Sends rows as a file in the address's `format`."""
    require_choice("the format", kind := query.get("format", "tsv"), DOWNLOADS)
    # Whole before the first byte is sent, so that a failure is an error and never a short file.
    file: Any = tempfile.SpooledTemporaryFile(DOWNLOAD_IN_MEMORY)  # noqa: SIM115
    write_table(batches, schema, Sink(file, "the download's temporary file"), kind)
    saved_as = f"attachment; filename*=UTF-8''{quote(name)}.{kind}"
    headers = {"Content-Disposition": saved_as, "Content-Length": str(file.tell())}
    return StreamingResponse(_sent(file), headers=headers, media_type="application/octet-stream")


def _sent(file: BinaryIO) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(config.MIB):
            yield chunk


def _with_query(address: str, **values: Any) -> str:
    query = urlencode({name: value for name, value in values.items() if value is not None}, doseq=True)
    return f"{address}?{query}" if query else address


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("cluster.dashboard"),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    counted=counted,
    frequency=labels.frequency,
    from_stored=from_stored,
    key=labels.key_text,
    message=fields.message,
    number="{:,}".format,
    printable=printable,
    score=lambda n: f"{n:,.1f}".replace("-", "−"),
    seconds=seconds_text,
    share=share_text,
    size=size_text,
    url=lambda name: f"/results/{quote(name, safe='', errors='replace')}",
    visible=labels.visible,
    with_marks=with_marks,
    with_query=_with_query,
)
_templates.tests.update(right_to_left=labels.is_right_to_left)
_templates.globals.update(
    charts=charts,
    config=config,
    downloads=DOWNLOADS,
    labels=fields.LABELS,
    languages=LANGUAGES,
    longest_link=LONGEST_LINK,
    options=options,
    tree=tree,
    version_of=version_of,
)
