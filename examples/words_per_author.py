"""How many words each author wrote, from records with the columns `author` and `text`.

cluster run examples/words_per_author.py --input docs=posts.jsonl
"""

from cluster.graph import Count, Graph, Tokenizer

graph = (
    Graph.input("docs").map(Tokenizer("text", into="word")).reduce(Count(into="words"), by=["author"]).sort("author")
)
