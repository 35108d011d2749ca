"""Real text, taken out of Debian packages that come from the mirror that apt is set up with."""

import gettext
import gzip
import hashlib
import html
import io
import re
import shutil
import subprocess
import tarfile
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from pathlib import Path

LINUX, GCC = "linux-source-6.1", "gcc-12-source"


class Unavailable(Exception):
    """The text can't be fetched on this machine."""


def members(packages: str, cache: Path) -> Iterator[tuple[str, bytes]]:
    """Every regular file, with its name, of the packages whose names match a glob."""
    for package in _download(packages, cache):
        with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as unpack:
            assert unpack.stdout
            yield from _regular_files(unpack.stdout)
            unpack.stdout.read()
        if unpack.returncode:
            raise Unavailable(f"{package} is damaged: delete it and run again.")


def _download(packages: str, cache: Path) -> list[Path]:
    folder = cache / packages.replace("*", "all")
    if not folder.exists():
        if not shutil.which("apt-get"):
            raise Unavailable("The text comes from Debian 12: run this there once, and copy the folder (--corpora).")
        partial = folder.with_name(folder.name + ".partial")
        partial.mkdir(parents=True, exist_ok=True)
        fetch = subprocess.run(["apt-get", "download", packages], cwd=partial, capture_output=True, text=True)
        if fetch.returncode:
            raise Unavailable(f"apt can't fetch {packages} of Debian 12; try `apt-get update`.\n{fetch.stderr.strip()}")
        partial.rename(folder)
    return sorted(folder.glob("*.deb"))


def _regular_files(archive) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=archive, mode="r|*", bufsize=1 << 16) as tar:
        for member in tar:
            if member.isfile() and (content := tar.extractfile(member)):
                yield member.name, content.read()


def _is_text(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return b"\0" not in content


def source_files(package: str, cache: Path) -> Iterator[tuple[str, bytes]]:
    """The files of a source package that every tool reads alike: UTF-8, and not hidden."""
    for name, archive in members(package, cache):
        if re.search(r"/(linux-source|gcc)-[\d.]+(-dfsg)?\.tar\.xz$", name):
            for path, content in _regular_files(io.BytesIO(archive)):
                if "/." not in path and _is_text(content):
                    yield path.partition("/")[2], content


def _as_it_is(content: bytes) -> bytes:
    return content


def _web_page(content: bytes) -> bytes:
    page = re.sub(r"(?s)<(script|style|head|header|aside|footer)\b.*?</\1>", "", content.decode())
    lines = html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"</(?:p|div|td|li|h\d)>", "\n", page))).split("\n")
    return "\n".join(filter(None, map(str.strip, lines))).encode()


def _manual(content: bytes) -> bytes:
    return re.sub(rb"""(?m)^['.]\\".*\n|^\.\w* ?|\\f[BIRP]|\\[&,/]""", b"", gzip.decompress(content))


def _thesaurus(content: bytes) -> bytes:
    encoding, _, entries = content.partition(b"\n")
    return entries.decode(encoding.decode("utf-8-sig").strip()).replace("|", ", ").encode()


def _messages(content: bytes) -> bytes:
    return "\n".join(gettext.GNUTranslations(io.BytesIO(content))._catalog.values()).encode()  # type: ignore[attr-defined]


# Packages, the files in them that hold prose, and how to get it out.
PROSE: list[tuple[str, str, Callable[[bytes], bytes]]] = [
    ("dict-freedict-*", "*.dict.dz", gzip.decompress),
    ("dict-gcide", "*.dict.dz", lambda content: gzip.decompress(content).decode("latin-1").encode()),
    ("dict-wn", "*.dict.dz", gzip.decompress),
    ("mythes-*", "*.dat", _thesaurus),
    ("libreoffice-help-*", "*.html", _web_page),
    ("libreoffice-l10n-*", "*.mo", _messages),
    ("debian-handbook", "*.html", _web_page),
    ("linux-doc-6.1", "*.rst.gz", gzip.decompress),
    ("manpages-*", "*/man/*.gz", _manual),
    ("fortunes-*", "*/games/fortunes/*", _as_it_is),
]


def prose_documents(cache: Path) -> Iterator[tuple[str, bytes]]:
    """Each document once, with the glob of its packages. The few that are in some other encoding are left out."""
    seen = set()
    for packages, files, extract in PROSE:
        for name, content in members(packages, cache):
            if not fnmatch(name, files):
                continue
            try:
                document = extract(content)
            except UnicodeDecodeError:
                continue
            digest = hashlib.sha1(document).digest()
            if digest not in seen and _is_text(document):
                seen.add(digest)
                yield packages, document
