"""Partitions rows by hash, and packs them into blobs."""

from cluster.native.language import I64, U8, U32, address_of, as_i64, as_u8, inline, kernel, leading_zeros, shift_right
from cluster.ranking import kernels as k
from cluster.ranking.kernels.strings import copy_text, hash_text
from cluster.ranking.kernels.views import changes_group, group_at, key_at, numbers_in


@inline
def size_of_number(value: int) -> int:
    return (70 - leading_zeros(value | 1)) * 37 >> 8  # its bits, divided by seven and rounded up


@inline
def write_number(numbers: U8, place: int, value: int) -> int:
    """Writes a varint: seven bits to a byte, lowest first; the eighth says that more follow."""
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


@inline
def change_in(numbers: I64, row: int, layout: I64) -> int:
    """Xors a number with that of the blob's row before, so that the long id of an open document is seldom written."""
    return numbers[row] ^ (numbers[layout[k.LAST_ROW] - 1] if layout[k.LAST_ROW] else 0)


@kernel
def partition_rows(view: I64, seed: int, partitions: int, shard: int, shards: int, targets: U32, layouts: I64) -> None:
    """Notes each row's partition in `targets`, and sizes each blob's layout. One more stands for the other shards.

    The high half of the hash picks the partition, and the low half the shard.
    """
    group_seed, group_size, run = seed, 0, 0
    for row in range(view[k.ROWS]):
        if changes_group(view, row):
            group, group_size = group_at(view, row)
            group_seed, run = hash_text(group, group_size, seed), run + 1
        key, size = key_at(view, row)
        code = hash_text(key, size, group_seed) if partitions * shards > 1 else 0
        target = shift_right(code, 32) * partitions >> 32
        if shards > 1 and (code & 0xFFFFFFFF) % shards != shard:
            target = partitions
        targets[row], layout = target, layouts + k.LAYOUT_WORDS * target
        layout[k.PACKED_ROWS] += 1
        layout[k.PACKED_KEYS] += size
        layout[k.PACKED_NUMBERS] += size_of_number(size) + size_of_number(numbers_in(view, 0)[row])
        for column in range(1, view[k.WIDTH]):
            layout[k.PACKED_NUMBERS] += size_of_number(change_in(numbers_in(view, column), row, layout))
        layout[k.LAST_ROW] = row + 1
        if run:
            is_new = layout[k.LAST_RUN] != run
            layout[k.PACKED_NUMBERS] += size_of_number(is_new * (group_size + 1))
            layout[k.PACKED_NAMES] += is_new * group_size
            layout[k.GROUP_BYTES] += group_size
            layout[k.LAST_RUN] = run


@kernel
def pack_rows(view: I64, partitions: int, targets: U32, layouts: I64) -> None:
    """Writes each row where its layout now points. A row's numbers are its key's size and its columns.

    With groups, a last number is 0 for the same group again, or else one more than the size of the next name.
    """
    run = 0
    for row in range(view[k.ROWS]):
        run += changes_group(view, row)
        if targets[row] == partitions:
            continue
        layout = layouts + k.LAYOUT_WORDS * targets[row]
        numbers, (key, size) = as_u8(layout[k.PACKED_NUMBERS]), key_at(view, row)
        place = write_number(numbers, write_number(numbers, 0, size), numbers_in(view, 0)[row])
        for column in range(1, view[k.WIDTH]):
            place = write_number(numbers, place, change_in(numbers_in(view, column), row, layout))
        layout[k.LAST_ROW] = row + 1
        copy_text(as_u8(layout[k.PACKED_KEYS]), key, size)
        layout[k.PACKED_KEYS] += size
        if run and layout[k.LAST_RUN] != run:
            group, size = group_at(view, row)
            place = write_number(numbers, place, size + 1)
            copy_text(as_u8(layout[k.PACKED_NAMES]), group, size)
            layout[k.PACKED_NAMES], layout[k.LAST_RUN] = layout[k.PACKED_NAMES] + size, run
        elif run:
            place = write_number(numbers, place, 0)
        layout[k.PACKED_NUMBERS] = address_of(numbers + place)


@kernel
def unpack_rows(numbers: U8, names: U8, view: I64) -> None:
    """Fills in all of a view but the text of its keys."""
    key_offsets, group_offsets = as_i64(view[k.KEY_OFFSETS]), as_i64(view[k.GROUP_OFFSETS])
    place = key_end = group_end = name = name_size = 0
    for row in range(view[k.ROWS]):
        size, place = read_number(numbers, place)
        key_end += size
        key_offsets[row + 1] = key_end
        numbers_in(view, 0)[row], place = read_number(numbers, place)
        for column in range(1, view[k.WIDTH]):
            change, place = read_number(numbers, place)
            numbers_in(view, column)[row] = change ^ (numbers_in(view, column)[row - 1] if row else 0)
        if view[k.GROUP_OFFSETS]:
            size, place = read_number(numbers, place)
            if size:
                name, name_size = name + name_size, size - 1
            copy_text(as_u8(view[k.GROUP_TEXT]) + group_end, names + name, name_size)
            group_end += name_size
            group_offsets[row + 1] = group_end
