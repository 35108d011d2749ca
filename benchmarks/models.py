"""A model's tokens, beside the libraries that encode every text. The tokenizers come from the Hugging Face hub."""

from functools import partial

from benchmarks.counting import submit
from benchmarks.harness import Bench, Case, Entrant, python
from benchmarks.outcome import Outcome


def beside(model: str, libraries: list[str], faster: float, bench: Bench) -> Outcome:
    bench.cluster("submit", bench.corpora["sample"], "--local", "--tokenizer", model)  # downloads, and compiles
    corpus = bench.corpora["jsonl"]
    rivals = [Entrant(each, python("benchmarks.peers.with_tokenizers", each, model, corpus)) for each in libraries]
    return bench.compare(corpus, submit(corpus, "--tokenizer", model), rivals, faster=faster, race=True)


CASES = [
    Case(f"models/{name}", f"All {title} tokens of JSON lines, from nothing", partial(beside, model, libraries, faster))
    for name, title, model, libraries, faster in [
        ("gpt2", "GPT-2", "openai-community/gpt2", ["gigatoken", "tokenizers"], 2),
        ("xlm-r", "XLM-R", "FacebookAI/xlm-roberta-base", ["tokenizers"], 3),
    ]
]
