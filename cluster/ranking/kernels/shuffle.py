"""Dealing rows out by hash, and packing them for the journey."""

from cluster.native.language import I64, U8, U32, as_i64, as_u8, copy_bytes, inline, kernel, shift_right
from cluster.ranking.kernels import COUNTS, GROUP_OFFSETS, GROUP_TEXT, KEY_OFFSETS, ROWS
from cluster.ranking.kernels.strings import hash_text
from cluster.ranking.kernels.views import changes_group, count_at, group_at, key_at


@kernel
def deal_rows(view: I64, seed: int, partitions: int, share: int, shares: int, homes: U32, ends: I64, rows: U32) -> None:
    """Lists the rows by partition, with those of other shares last. `ends` comes as `partitions + 1` zeros.

    The high half of the hash picks the partition, and the low half the share.
    """
    group_seed = seed
    for row in range(view[ROWS]):
        if changes_group(view, row):
            group, size = group_at(view, row)
            group_seed = hash_text(group, size, seed)
        key, size = key_at(view, row)
        code = hash_text(key, size, group_seed)
        home = shift_right(code, 32) * partitions >> 32
        if shares > 1 and (code & 0xFFFFFFFF) % shares != share:
            home = partitions
        homes[row] = home
        ends[home] += 1
    start = 0
    for home in range(partitions + 1):
        ends[home], start = start, start + ends[home]
    for row in range(view[ROWS]):
        home = homes[row]
        place = ends[home]
        rows[place] = row
        ends[home] = place + 1


@inline
def write_number(numbers: U8, place: int, value: int) -> int:
    """Seven bits to a byte, lowest first; the eighth says that more follow."""
    while shift_right(value, 7):
        numbers[place] = value | 0x80
        value = shift_right(value, 7)
        place += 1
    numbers[place] = value
    return place + 1


@inline
def read_number(numbers: U8, place: int) -> tuple[int, int]:
    value = shift = 0
    while numbers[place] & 0x80:
        value |= (numbers[place] & 0x7F) << shift
        shift += 7
        place += 1
    return value | numbers[place] << shift, place + 1


@kernel
def pack_rows(view: I64, numbers: U8, names: U8, names_size: I64) -> int:
    """Writes each row's key size and count, and returns the bytes that they take.

    With groups, a third number is 0 for the same group again, or else one more than the size of a name in `names`.
    """
    place = 0
    for row in range(view[ROWS]):
        place = write_number(numbers, place, key_at(view, row)[1])
        place = write_number(numbers, place, count_at(view, row))
        if changes_group(view, row):
            group, size = group_at(view, row)
            copy_bytes(names + names_size[0], group, size)
            names_size[0] += size
            place = write_number(numbers, place, size + 1)
        elif view[GROUP_OFFSETS]:
            place = write_number(numbers, place, 0)
    return place


@kernel
def unpack_rows(numbers: U8, names: U8, view: I64) -> None:
    """Fills in all of a view but the text of its keys."""
    key_offsets, group_offsets, counts = as_i64(view[KEY_OFFSETS]), as_i64(view[GROUP_OFFSETS]), as_i64(view[COUNTS])
    place = key_end = group_end = name = name_size = 0
    for row in range(view[ROWS]):
        size, place = read_number(numbers, place)
        key_end += size
        key_offsets[row + 1] = key_end
        counts[row], place = read_number(numbers, place)
        if view[GROUP_OFFSETS]:
            size, place = read_number(numbers, place)
            if size:
                name, name_size = name + name_size, size - 1
            copy_bytes(as_u8(view[GROUP_TEXT]) + group_end, names + name, name_size)
            group_end += name_size
            group_offsets[row + 1] = group_end
