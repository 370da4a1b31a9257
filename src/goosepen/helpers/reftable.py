"""The refs in one file of git's reftable format.

After a header come blocks, the refs' first. A block has a letter, its length, its records and a
table of offsets. A record's name begins with some bytes of the name before it.
"""

_HEADER_SIZES = {b"REFT\1": 24, b"REFT\2": 28}
_DELETED, _OBJECT, _TAG, _SYMBOLIC = range(4)
_MAX_NAME_BYTES = 4096


def refs(data: bytes) -> dict[bytes, bytes]:
    """Each with its value as a loose ref would hold it, or none if deleted. Raises ValueError."""
    if (at := _HEADER_SIZES.get(data[:5])) is None:
        raise ValueError("not a reftable")
    block_size = int.from_bytes(data[5:8])
    name_size = 32 if data[24:at] == b"s256" else 20
    found: dict[bytes, bytes] = {}
    start = 0  # the first block's length counts the header too
    while data[at : at + 1] == b"r":
        end = start + int.from_bytes(data[at + 1 : at + 4])
        if not at + 6 <= end <= len(data):
            raise ValueError("a block of a wrong length")
        offsets = int.from_bytes(data[end - 2 : end])
        found.update(_records(data[at + 4 : max(0, end - 2 - 3 * offsets)], name_size))
        at = start = max(end, start + block_size) if data[end : end + 1] == b"\0" else end
    return found


def _records(block: bytes, name_size: int) -> dict[bytes, bytes]:
    found, name, at = {}, b"", 0
    while at < len(block):
        shared, at = _number(block, at)
        packed, at = _number(block, at)
        length, kind = divmod(packed, 8)
        name = name[:shared] + block[at : at + length]
        at = _number(block, at + length)[1]  # when it was changed
        if len(name) > _MAX_NAME_BYTES or kind > _SYMBOLIC:
            raise ValueError("a bad record")
        if kind == _DELETED:
            found[name] = b""
        elif kind == _SYMBOLIC:
            length, at = _number(block, at)
            found[name], at = b"ref: " + block[at : at + length], at + length
        else:
            found[name] = block[at : at + name_size].hex().encode()
            at += name_size if kind == _OBJECT else 2 * name_size
    return found


def _number(data: bytes, at: int) -> tuple[int, int]:
    value = -1
    for end, byte in enumerate(data[at : at + 10], at + 1):
        value = (value + 1) << 7 | byte & 127
        if byte < 128:
            return value, end
    raise ValueError("a number with no end")
