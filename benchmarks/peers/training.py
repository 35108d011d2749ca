"""Prints the tokenizer.json that `gigabpe` or `tokenizers` 0.23 trains on every core: LIBRARY FOLDER SIZE."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path


def with_gigabpe(paths: list[Path], size: int) -> str:
    import gigabpe

    with tempfile.NamedTemporaryFile() as file:
        gigabpe.train_tokenizer(list(map(str, paths)), vocab_size=size, output=file.name, pretokenizer="bytelevel")
        return Path(file.name).read_text()


def with_tokenizers(paths: list[Path], size: int) -> str:
    import tokenizers

    byte_level = tokenizers.pre_tokenizers.ByteLevel
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = byte_level(add_prefix_space=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size, initial_alphabet=byte_level.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator((part for path in paths for part in parts_of(path)), trainer)
    return tokenizer.to_str()


def parts_of(path: Path) -> Iterator[str]:
    """Yields a file in parts of about 4 kB, which have the pieces of the whole: each ends in a full stop."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rest = ""
        while block := file.read(4096):
            part, stop, after = (rest + block).rpartition(".\n")
            yield part + stop[:1]
            rest = stop[1:] + after
        yield rest


if __name__ == "__main__":
    library, folder, size = sys.argv[1:]
    train = with_gigabpe if library == "gigabpe" else with_tokenizers
    print(train(sorted(Path(folder).iterdir()), int(size)))
