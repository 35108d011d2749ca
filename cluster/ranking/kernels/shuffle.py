"""Partitions rows by hash, and packs them into blobs."""

from cluster.native.language import I64, U8, U32, address_of, as_u8, inline, kernel, leading_zeros, shift_right
from cluster.ranking.kernels import Layout, View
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
def change_in(numbers: I64, row: int, layout: Layout) -> int:
    """Xors a number with that of the blob's row before, so that the long id of an open document is seldom written."""
    return numbers[row] ^ (numbers[layout.last_row - 1] if layout.last_row else 0)


@kernel
def partition_rows(
    view: View, seed: int, partitions: int, shard: int, shards: int, targets: U32, layouts: Layout
) -> None:
    """Notes each row's partition in `targets`, and sizes each blob's layout. One more stands for the other shards.

    The high half of the hash picks the partition, and the low half the shard.
    """
    group_seed, group_size, run = seed, 0, 0
    for row in range(view.rows):
        if changes_group(view, row):
            group, group_size = group_at(view, row)
            group_seed, run = hash_text(group, group_size, seed), run + 1
        key, size = key_at(view, row)
        code = hash_text(key, size, group_seed) if partitions * shards > 1 else 0
        target = shift_right(code, 32) * partitions >> 32
        if shards > 1 and (code & 0xFFFFFFFF) % shards != shard:
            target = partitions
        targets[row], layout = target, layouts + target
        layout.rows += 1
        layout.keys += size
        layout.numbers += size_of_number(size) + size_of_number(view.counts[row])
        for column in range(1, view.width):
            layout.numbers += size_of_number(change_in(numbers_in(view, column), row, layout))
        layout.last_row = row + 1
        if run:
            is_new = layout.last_run != run
            layout.numbers += size_of_number(is_new * (group_size + 1))
            layout.names += is_new * group_size
            layout.group_bytes += group_size
            layout.last_run = run


@kernel
def pack_rows(view: View, partitions: int, targets: U32, layouts: Layout) -> None:
    """Writes each row where its layout now points. A row's numbers are its key's size and its columns.

    With groups, a last number is 0 for the same group again, or else one more than the size of the next name.
    """
    run = 0
    for row in range(view.rows):
        run += changes_group(view, row)
        if targets[row] == partitions:
            continue
        layout = layouts + targets[row]
        numbers, (key, size) = as_u8(layout.numbers), key_at(view, row)
        place = write_number(numbers, write_number(numbers, 0, size), view.counts[row])
        for column in range(1, view.width):
            place = write_number(numbers, place, change_in(numbers_in(view, column), row, layout))
        layout.last_row = row + 1
        copy_text(as_u8(layout.keys), key, size)
        layout.keys += size
        if run and layout.last_run != run:
            group, size = group_at(view, row)
            place = write_number(numbers, place, size + 1)
            copy_text(as_u8(layout.names), group, size)
            layout.names, layout.last_run = layout.names + size, run
        elif run:
            place = write_number(numbers, place, 0)
        layout.numbers = address_of(numbers + place)


@kernel
def unpack_rows(numbers: U8, names: U8, view: View) -> None:
    """Fills in all of a view but the text of its keys."""
    place = key_end = group_end = name = name_size = 0
    for row in range(view.rows):
        size, place = read_number(numbers, place)
        key_end += size
        view.key_offsets[row + 1] = key_end
        view.counts[row], place = read_number(numbers, place)
        for column in range(1, view.width):
            change, place = read_number(numbers, place)
            numbers_in(view, column)[row] = change ^ (numbers_in(view, column)[row - 1] if row else 0)
        if view.group_offsets:
            size, place = read_number(numbers, place)
            if size:
                name, name_size = name + name_size, size - 1
            copy_text(view.group_text + group_end, names + name, name_size)
            group_end += name_size
            view.group_offsets[row + 1] = group_end
