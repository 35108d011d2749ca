"""Finds the tokenizer.json that `--tokenizer` names, and identifies it by its content."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from cluster import config
from cluster.errors import UsageError

_FILE = "tokenizer.json"
_DIGITS = 16
_PINNED = re.compile(rf".+#[0-9a-f]{{{_DIGITS}}}", re.DOTALL)
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(?<!\.json)", re.ASCII)
_DROPOUT = re.compile(rb'"dropout"\s*:\s*(?!0\.0+\b)\d+[.eE]')  # a token of that name has a whole number
_MEMORY_PER_BYTE = 45  # of a file without its indents; the models that we measured take 22 to 42, in either series
_SMALL = 16 * config.MIB


class TokenizerFile(str):
    """A tokenizer's name and the digest of its content, as NAME#DIGEST. Two are equal if their digests are.

    The string is all that a stored result or cluster.toml records. A pickle also holds the content, once it is read.
    """

    content: bytes | None = None

    @classmethod
    def of(cls, given: str | os.PathLike[str], base: Path = Path()) -> TokenizerFile:
        """Reads and checks a file, a model's folder or a model on the hub. NAME#DIGEST is taken as it stands.

        A relative path starts at `base`.
        """
        if isinstance(given, cls):
            return given
        name = os.fspath(given)
        if _PINNED.fullmatch(name):
            return cls(name)
        import hashlib

        content = _read(name, base)
        _check(name, content)
        shown = os.fsencode(name).decode(errors="replace")
        file = cls(f"{shown}#{hashlib.sha256(content).hexdigest()[:_DIGITS]}")
        file.content = content
        return file

    @property
    def digest(self) -> str:
        return self[-_DIGITS:]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TokenizerFile) and self.digest == other.digest

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.digest)

    def read(self) -> bytes:
        """Returns the content: from memory, from the copy that `keep` made, or by its name if that has not changed."""
        if self.content is None:
            with suppress(OSError):
                self.content = self._copy().read_bytes()
        if self.content is None:
            name = self[: -_DIGITS - 1]
            if (found := TokenizerFile.of(name)) != self:
                raise UsageError(
                    f"\0--tokenizer\0 '{self}' has changed since; give '{name}' to count with it as it is now"
                )
            self.content = found.read()
        return self.content

    def memory_left(self, memory: int) -> int:
        """Returns what the loaded tokenizer leaves of a worker's budget. Raises UsageError if too little."""
        taken = _memory_for(self.read())
        if memory - taken < config.LEAST_MEMORY:
            raise UsageError(
                f"\0--tokenizer\0 '{self[: -_DIGITS - 1]}' takes about {taken >> 20} MiB in each worker, which is "
                f"over its budget; give \0--memory {((taken >> 26) + 2) << 6}M\0 or more"
            )
        return memory - taken

    def keep(self) -> None:
        """Saves a copy under CLUSTER_HOME, so that a watch goes on with it whatever becomes of the original."""
        copy, content = self._copy(), self.read()
        copy.parent.mkdir(parents=True, exist_ok=True)
        draft = copy.with_suffix(f".{os.getpid()}")
        draft.write_bytes(content)
        draft.replace(copy)

    def _copy(self) -> Path:
        return config.home() / "tokenizers" / f"{self.digest}.json"


def _read(name: str, base: Path) -> bytes:
    path = base / os.path.expanduser(name)
    try:
        if not path.exists() and _HUB_NAME.fullmatch(name):
            path = Path(_download(name))
        with open(path / _FILE if path.is_dir() else path, "rb") as file:
            content = file.read(config.LARGEST_TOKENIZER + 1)
    except OSError as error:
        raise UsageError(f"\0--tokenizer\0 '{error.filename or name}': {error.strerror}") from None
    if len(content) > config.LARGEST_TOKENIZER:
        raise UsageError(
            f"\0--tokenizer\0 '{name}' is over {config.LARGEST_TOKENIZER >> 20} MiB; give a model's {_FILE}"
        )
    return content.removeprefix(b"\xef\xbb\xbf")


@lru_cache
def _download(name: str) -> str:
    from huggingface_hub import errors, hf_hub_download

    try:
        return str(hf_hub_download(name, _FILE))
    except errors.GatedRepoError:
        why = "the model is gated; accept its terms on the Hugging Face hub, and run `hf auth login`"
    except errors.RepositoryNotFoundError:
        why = "the Hugging Face hub has no such model; check the name, or run `hf auth login` if it is private"
    except errors.RemoteEntryNotFoundError:
        why = f"the model has no {_FILE}; save one with `transformers`, and give its path"
    except Exception as error:  # the hub's client raises those of its HTTP library too
        why = f"the Hugging Face hub did not give it ({type(error).__name__}); check the name and the network"
    raise UsageError(f"\0--tokenizer\0 '{name}' is not a file, and {why}")


@lru_cache(maxsize=2)  # cluster.toml is read again and again
def _check(name: str, content: bytes) -> None:
    """Refuses what is no tokenizer. A large one would be slow to load, so the workers report on that."""
    if _DROPOUT.search(content):
        raise UsageError(f"\0--tokenizer\0 '{name}' cuts words at random; set its `dropout` to null")
    if not _memory_for(content) or b'"vocab"' not in content:
        load(name, content)


def _memory_for(content: bytes) -> int:
    """Estimates what a loaded tokenizer takes, or returns 0 if that is small beside Python's own memory."""
    memory = _MEMORY_PER_BYTE * (len(content) - content.count(b" ") - content.count(b"\n"))
    return memory if memory > _SMALL else 0


def load(name: str, content: bytes, added: Sequence[str] = ()) -> tuple[Any, Any]:
    """Loads a tokenizer, with some special tokens added. Returns its configuration, and the object that encodes.

    Before version 1 of the library, these are the same object.
    """
    import tokenizers

    is_older = tokenizers.__version__.startswith("0.")
    try:
        tokenizer: Any = tokenizers.Tokenizer.from_str(content.decode())
        tokenizer.add_special_tokens(list(added))
        if is_older:
            tokenizer.no_padding()
            tokenizer.no_truncation()
            return tokenizer, tokenizer
        tokenizer.padding = tokenizer.truncation = None
        return tokenizer, tokenizer.compile()
    except Exception as error:  # the older series raises no narrower class
        cause = "it is not UTF-8" if isinstance(error, UnicodeError) else repr(str(error)[:300])
        raise UsageError(
            f"\0--tokenizer\0 '{name}' is no tokenizer that `tokenizers` {tokenizers.__version__} can load ({cause}); "
            f"give a model's {_FILE}, or if this is one, run `pip install 'tokenizers{'>=' if is_older else '<'}1'` "
            "here and on the workers"
        ) from None
