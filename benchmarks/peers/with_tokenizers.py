"""A model's tokens in JSON lines, by `tokenizers` or `gigatoken` on every core: LIBRARY MODEL FOLDER."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tokenizers
from huggingface_hub import hf_hub_download

_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})


def with_tokenizers(model: str, paths: list[Path]) -> Iterator[np.ndarray]:
    compiled = tokenizers.Tokenizer.from_file(model).compile()
    for path in paths:
        with path.open("rb") as file:
            while lines := file.readlines(1 << 25):
                texts = [json.loads(line)["text"] for line in lines]
                encodings = compiled.encode_batch(texts, add_special_tokens=False, padding=None, truncation=None)
                yield np.concatenate([np.from_dlpack(each.ids_dlpack) for each in encodings])


def with_gigatoken(model: str, paths: list[Path]) -> Iterator[np.ndarray]:
    import awkward
    import gigatoken

    encoded = gigatoken.Tokenizer(model).encode_files(gigatoken.JsonlFileSource(paths))
    ids = awkward.to_numpy(awkward.flatten(encoded))
    return (ids[start : start + (1 << 20)] for start in range(0, len(ids), 1 << 20))


if __name__ == "__main__":
    library, name, folder = sys.argv[1:]
    model = hf_hub_download(name, "tokenizer.json")
    spellings = tokenizers.Tokenizer.from_file(model).compile()
    size, encode = spellings.get_vocab_size(), with_gigatoken if library == "gigatoken" else with_tokenizers
    counts = sum(np.bincount(ids, minlength=size) for ids in encode(model, sorted(Path(folder).iterdir())))
    rows = sorted((-int(counts[id]), spellings.id_to_token(id)) for id in np.flatnonzero(counts).tolist())
    sys.stdout.writelines(f"{token.translate(_ESCAPES)}\t{-count}\n" for count, token in rows)
