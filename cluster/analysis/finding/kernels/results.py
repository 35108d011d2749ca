"""Turns matches into sums, and tokens into their places in the text as it is spelled."""

from cluster.analysis.finding.kernels import Hit, QuerySums
from cluster.native.language import I64, U8, address_of, compare_bytes, inline, kernel, prefetch
from cluster.text import kernels as k
from cluster.text.kernels import ScanState
from cluster.text.kernels.cuts import colour_size
from cluster.text.kernels.scan import advance, scan

_AHEAD = 16  # sums to prefetch


@kernel
def sum_hits(hits: Hit, count: int, groups: I64, documents: I64, sums: QuerySums, ended: QuerySums) -> int:
    """Adds hits to their queries' sums, given each text's group and document.

    A query that is met in another group first hands its sums over to `ended`. Returns how many have.
    """
    rows = 0
    for i in range(count):
        prefetch(address_of(sums + (hits + min(i + _AHEAD, count - 1)).query))
        own, text = sums + (hits + i).query, (hits + i).text
        if own.group != groups[text]:
            row, rows = ended + rows, rows + (own.count != 0)
            row.query, row.group, row.count, row.documents = own.query, own.group, own.count, own.documents
            own.group, own.count, own.documents = groups[text], 0, 0
        own.count += 1
        own.documents += own.last_document != documents[text]
        own.last_document = documents[text]
    return rows


@inline
def _width(lead: int) -> int:
    return 1 + (0xC0 <= lead < k.FILLER) + (0xE0 <= lead < k.FILLER) + (0xF0 <= lead < k.FILLER)


@inline
def _past_dropped(data: U8, place: int, end: int, kept: U8) -> int:
    """Returns the next place of a text that has the character at `kept`, outside any colour code."""
    while place < end:
        colour, width = colour_size(data + place, end - place), _width(data[place])
        if not colour and not compare_bytes(data + place, kept, width):
            break
        place += colour or width
    return place


@kernel
def list_spans(scanner: ScanState, spans: I64, written: I64) -> int:
    """Writes where each token starts and ends in the scanner's data. A text's end is a token with no bytes."""
    data, offsets = scanner.data, scanner.offsets
    while scanner.text < scanner.texts:
        status = scan(scanner)
        if status != k.DONE:
            return status
        raw, edges, text = scanner.raw, scanner.edges, scanner.text
        place, seen = scanner.place, 0  # the same character, in the data and in the chunk
        has_dropped = scanner.size != scanner.next_place - place + scanner.next_text - text
        for edge in range(2 * scanner.tokens):
            if raw[edges[edge & ~1]] == k.TEXT_END:
                place, seen, text = offsets[text + 1], edges[edge], text + (edge & 1)
            elif has_dropped:
                while seen < edges[edge]:
                    place = _past_dropped(data, place, offsets[text + 1], raw + seen) + _width(raw[seen])
                    seen += _width(raw[seen])
                if not edge & 1:
                    place = _past_dropped(data, place, offsets[text + 1], raw + seen)
            else:
                place, seen = place + edges[edge] - seen, edges[edge]
            spans[2 * written[0] + edge] = place
        written[0] += scanner.tokens
        advance(scanner)
    return k.DONE
