"""How often each word occurs, the most frequent first.

cluster run examples/word_count.py --input docs=books/ -o words.tsv
"""

from cluster.graph import Count, Graph, LowerCase, Tokenizer

graph = (
    Graph.input("docs")
    .map(LowerCase("text"))
    .map(Tokenizer("text", into="word"))
    .reduce(Count(into="count"), by=["word"])
    .sort("count", "word", descending=[True, False])
)
