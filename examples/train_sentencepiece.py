"""Trains a SentencePiece BPE vocabulary from word counts, so that the trainer never holds the text.

python examples/train_sentencepiece.py corpus/ my-model 32000
"""

import sys
import tempfile

import sentencepiece

import cluster


def train(corpus: str, model_prefix: str, vocab_size: int) -> None:
    """Writes `model_prefix`.model and `model_prefix`.vocab."""
    counts = cluster.count(corpus, tokens="whitespace", keep_case=True)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".tsv") as file:
        # Our own .tsv would escape each backslash, which SentencePiece does not undo.
        for batch in counts.to_batches(100_000):
            file.writelines(f"{row['key']}\t{row['count']}\n" for row in batch.to_pylist())
        file.flush()
        sentencepiece.SentencePieceTrainer.train(
            input=file.name, input_format="tsv", model_type="bpe", model_prefix=model_prefix, vocab_size=vocab_size
        )


if __name__ == "__main__":
    train(sys.argv[1], sys.argv[2], int(sys.argv[3]))
