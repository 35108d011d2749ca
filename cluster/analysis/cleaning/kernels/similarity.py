"""Proposes similar documents by sketches of their runs, and confirms them on the whole sets."""

from cluster.analysis.cleaning import kernels as c
from cluster.analysis.cleaning.kernels import RunSet
from cluster.native.language import I64, inline, kernel, mix, routine, shift_right, signed, wrapping_add

_STEP, _SALT = signed(0x9E3779B97F4A7C15), signed(0xE7037ED1A0B428DB)  # any numbers with well mixed bits
_UNFILLED = 1 << 62


@inline
def _fill_bins(runs: I64, size: int, bins: I64, count: int) -> None:
    """Gives each bin the hash of one run, so that two documents agree in a bin as often as they are similar.

    This is the sketch of Dahlgaard, Knudsen and Thorup (Fast Similarity Sketching, 2017). Each round throws every run
    into one bin, which keeps the least hash of the earliest round. A long document so needs one hash for each run,
    where MinHash needs one for each run and bin.
    """
    for place in range(count):
        bins[place] = _UNFILLED
    unfilled, rounds = count, 0
    while unfilled:
        kept = 0
        for i in range(size):
            salted = wrapping_add(runs[i], rounds * _STEP)
            code = mix(salted, salted ^ _SALT)
            place, value = (code & 0xFFFF) * count >> 16, rounds << 48 | shift_right(code, 16)
            least, runs[kept] = bins[place], runs[i]
            bins[place] = min(least, value)
            unfilled -= least == _UNFILLED
            kept += least != value  # repeats drop out, or a long text of few runs would be read hundreds of times
        size, rounds = kept, rounds + 1


@kernel
def sketch(runs: I64, edges: I64, tags: I64, documents: int, bands: int, width: int, bins: I64, keys: I64) -> None:
    """Writes a key for each band of each document that has a run: a hash of `width` bins, and below it one of the tag.

    It overwrites the runs.
    """
    for document in range(documents):
        size = edges[document + 1] - edges[document]
        if size > 0:
            _fill_bins(runs + edges[document], size, bins, bands * width)
            for band in range(bands):
                key = band
                for place in range(band * width, (band + 1) * width):
                    key = mix(key ^ bins[place] ^ _SALT, _STEP)
                tag = shift_right(mix(key ^ tags[document], _STEP), 64 - c.TAG_BITS)
                keys[document * bands + band] = key << c.TAG_BITS | tag


@routine
def _count_shared(left: I64, left_size: int, right: I64, right_size: int, differing: int) -> int:
    """Returns how many runs two sorted sets share, or 0 if far more than `differing` in 1,024 are in only one.

    Sorted hashes come in a random order, so the first ones are a fair sample. Giving up at about four standard
    deviations loses fewer than one in a thousand of the pairs that are just at the limit.
    """
    i = j = seen = 0
    while i < left_size and j < right_size:
        ours, theirs = left[i], right[j]
        i, j, seen = i + (ours <= theirs), j + (theirs <= ours), seen + 1
        if not seen & 31:
            allowed = seen * differing >> 10
            excess = 2 * seen - i - j - allowed - 3
            if excess > 0 and excess * excess > 12 * allowed:
                return 0
    return i + j - seen


@kernel
def confirm(runs: I64, sets: RunSet, members: I64, count: int, heads: I64, least: int, of: int, pairs: I64) -> int:
    """Compares sets with the earlier heads of their buckets, and returns how many pairs share `least` in `of` runs.

    A row of `members` has a set, and where its bucket starts and ends in `heads`; a set's rows are adjacent. A row of
    `pairs` gets the later set, the earlier one, and the runs that they share.
    """
    found, differing = 0, 1024 - 1024 * least // of
    for row in range(0, 3 * count, 3):
        later = sets + members[row]
        for head in range(members[row + 1], members[row + 2]):
            earlier = sets + heads[head]
            if heads[head] >= later.stop:
                break
            if earlier.compared == members[row]:
                continue
            earlier.compared = members[row]
            shared = _count_shared(runs + later.start, later.size, runs + earlier.start, earlier.size, differing)
            if shared * of >= least * (later.size + earlier.size - shared):
                pairs[found], pairs[found + 1], pairs[found + 2] = members[row], heads[head], shared
                found += 3
                if earlier.is_kept:  # only a still earlier match can change the outcome
                    later.stop = heads[head]
    return found // 3
