"""Has LibreOffice, pandoc and Chromium write each sample in each of their formats."""

import csv
import os
import subprocess
import tempfile
from pathlib import Path

from tests.round_trip.texts import SAMPLES

# By the file's ending, the name of LibreOffice's filter.
_DOCUMENTS = {
    "docx": "MS Word 2007 XML",
    "odt": "writer8",
    "rtf": "Rich Text Format",
    "epub": "EPUB",
    "html": "HTML (StarWriter)",
    "pdf": "writer_pdf_Export",
}
_SHEETS = ("ods", "xlsx", "xls")
_PANDOC = ("docx", "odt", "rtf", "epub", "html")
_OFFLINE = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"


def write_all(folder: Path) -> None:
    """Writes `WRITER/SAMPLE.ENDING`. A writer that has its folder already is not run again."""
    sources = folder / "sources"
    sources.mkdir(parents=True, exist_ok=True)
    for name, sample in SAMPLES.items():
        (sources / f"{name}.txt").write_text("\n\n".join(sample.paragraphs))
        (sources / f"{name}.html").write_text(_web_page(sample))
        (sources / f"{name}.fodt").write_text(_flat_document(sample))
        with (sources / f"{name}.csv").open("w", newline="") as table:
            csv.writer(table).writerows(zip(["text", *sample.paragraphs]))
    for writer, write in WRITERS.items():
        if not (folder / writer).exists():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                (target := Path(scratch, writer)).mkdir()
                write(sources, target, Path(scratch, "profile"))
                target.rename(folder / writer)


def _web_page(sample):
    style = "writing-mode: vertical-rl; height: 9cm" if sample.vertical else "width: 9cm"
    body = "".join(f"<p>{paragraph}</p>" for paragraph in sample.paragraphs)
    return (
        f'<!doctype html><html lang="{sample.language}" dir="{sample.direction}"><meta charset="utf-8">'
        f'<body style="{style}">{body}</body></html>'
    )


def _flat_document(sample):
    spaces = {name: name for name in ("office", "style", "text")} | {"fo": "xsl-fo-compatible"}
    names = " ".join(f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{to}:1.0"' for name, to in spaces.items())
    mode = "tb-rl" if sample.vertical else "rl-tb" if sample.direction == "rtl" else "lr-tb"
    body = "".join(f'<text:p text:style-name="P">{paragraph}</text:p>' for paragraph in sample.paragraphs)
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<office:document {names} office:version="1.2" office:mimetype="application/vnd.oasis.opendocument.text">
<office:automatic-styles>
<style:style style:name="P" style:family="paragraph"><style:paragraph-properties fo:margin-bottom="4mm"/></style:style>
<style:page-layout style:name="L"><style:page-layout-properties fo:page-width="13cm" fo:page-height="13cm"
 fo:margin="2cm" style:writing-mode="{mode}"/></style:page-layout>
</office:automatic-styles>
<office:master-styles><style:master-page style:name="Standard" style:page-layout-name="L"/></office:master-styles>
<office:body><office:text>{body}</office:text></office:body></office:document>"""


def _run(*command):
    subprocess.run(command, check=True, capture_output=True, timeout=600)


def _libreoffice(sources, target, profile):
    start = ["soffice", f"-env:UserInstallation={profile.as_uri()}", "--headless"]
    for ending, name in _DOCUMENTS.items():
        _run(*start, "--convert-to", f"{ending}:{name}", "--outdir", target, *sources.glob("*.fodt"))
    for ending in _SHEETS:  # 44, 34 and 76 are a comma, a quote and UTF-8
        _run(*start, "--infilter=CSV:44,34,76", "--convert-to", ending, "--outdir", target, *sources.glob("*.csv"))


def _pandoc(sources, target, profile):
    for page in sources.glob("*.html"):
        for ending in _PANDOC:
            # An e-book without a title would get its file's name as a heading.
            _run("pandoc", page, "--standalone", "--metadata", "title= ", "-o", target / f"{page.stem}.{ending}")


def _chromium(sources, target, profile):
    flags = ["--headless", "--disable-gpu", *_OFFLINE.split(), f"--user-data-dir={profile}", "--no-pdf-header-footer"]
    if os.geteuid() == 0:  # it won't start otherwise
        flags.append("--no-sandbox")
    for page in sources.glob("*.html"):
        _run("chromium", *flags, f"--print-to-pdf={target / page.stem}.pdf", page.as_uri())


WRITERS = {"LibreOffice": _libreoffice, "pandoc": _pandoc, "Chromium": _chromium}
