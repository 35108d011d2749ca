"""Partitions rows by hash, and packs them into blobs."""

from cluster.native.language import I64, U8, U32, address_of, as_i64, as_u8, inline, kernel, leading_zeros, shift_right
from cluster.ranking import kernels as k
from cluster.ranking.kernels.strings import copy_text, hash_text
from cluster.ranking.kernels.views import changes_group, count_at, documents_at, group_at, key_at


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
def change_of_documents(view: I64, row: int, layout: I64) -> int:
    """Xors a row's documents with those of the row before, so that the long id of an open one is seldom written."""
    before, layout[k.LAST_DOCUMENTS] = layout[k.LAST_DOCUMENTS], documents_at(view, row)
    return before ^ layout[k.LAST_DOCUMENTS]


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
        layout[k.PACKED_NUMBERS] += size_of_number(size) + size_of_number(count_at(view, row))
        if view[k.DOCUMENTS]:
            layout[k.PACKED_NUMBERS] += size_of_number(change_of_documents(view, row, layout))
        if run:
            is_new = layout[k.LAST_RUN] != run
            layout[k.PACKED_NUMBERS] += size_of_number(is_new * (group_size + 1))
            layout[k.PACKED_NAMES] += is_new * group_size
            layout[k.GROUP_BYTES] += group_size
            layout[k.LAST_RUN] = run


@kernel
def pack_rows(view: I64, partitions: int, targets: U32, layouts: I64) -> None:
    """Writes each row where its layout now points. A row's numbers are its key's size, its count and any documents.

    With groups, a last number is 0 for the same group again, or else one more than the size of the next name.
    """
    run = 0
    for row in range(view[k.ROWS]):
        run += changes_group(view, row)
        if targets[row] == partitions:
            continue
        layout = layouts + k.LAYOUT_WORDS * targets[row]
        numbers, (key, size) = as_u8(layout[k.PACKED_NUMBERS]), key_at(view, row)
        place = write_number(numbers, write_number(numbers, 0, size), count_at(view, row))
        if view[k.DOCUMENTS]:
            place = write_number(numbers, place, change_of_documents(view, row, layout))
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
    key_offsets, group_offsets, counts = (
        as_i64(view[k.KEY_OFFSETS]),
        as_i64(view[k.GROUP_OFFSETS]),
        as_i64(view[k.COUNTS]),
    )
    place = key_end = group_end = name = name_size = documents = 0
    for row in range(view[k.ROWS]):
        size, place = read_number(numbers, place)
        key_end += size
        key_offsets[row + 1] = key_end
        counts[row], place = read_number(numbers, place)
        if view[k.DOCUMENTS]:
            change, place = read_number(numbers, place)
            as_i64(view[k.DOCUMENTS])[row] = documents = documents ^ change
        if view[k.GROUP_OFFSETS]:
            size, place = read_number(numbers, place)
            if size:
                name, name_size = name + name_size, size - 1
            copy_text(as_u8(view[k.GROUP_TEXT]) + group_end, names + name, name_size)
            group_end += name_size
            group_offsets[row + 1] = group_end
