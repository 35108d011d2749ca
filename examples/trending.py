"""The three most frequent words of every hundred lines, for as long as lines come.

tail -f server.log | cluster run examples/trending.py --input lines=-
"""

from cluster.graph import Count, FirstN, Graph, LowerCase, Tokenizer

graph = (
    Graph.input("lines", endless=True)
    .window(100)
    .map(LowerCase("text"))
    .map(Tokenizer("text", into="word"))
    .reduce(Count(into="count"), by=["word"])
    .sort("count", "word", descending=[True, False])
    .reduce(FirstN(3), by=[])
)
