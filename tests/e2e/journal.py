"""Reads a box's journal. Written from docs/history.md alone, and shares no code with the box."""

import hashlib
import io
import struct

PREAMBLE = b"BOXWOODJ" + struct.pack("<II", 1, ~1 & 0xFFFFFFFF)
HEADER_BYTES = 88


def checked_block(block):
    """The fields between the preamble and the tag."""
    assert block.startswith(PREAMBLE)
    assert hashlib.sha256(bytes(32) + block[:-16]).digest()[:16] == block[-16:]
    return block[len(PREAMBLE):-16]


def leb128(stream):
    byte = stream.read(1)[0]
    return byte if byte < 0x80 else byte - 0x80 + (leb128(stream) << 7)


def string(stream):
    return stream.read(leb128(stream)).decode(errors="surrogateescape")


def zigzag(stream):
    number = leb128(stream)
    return number >> 1 ^ -(number & 1)


VALUES = {
    b"b": lambda stream: bool(leb128(stream)),
    b"i": zigzag,
    b"s": string,
    b"e": lambda stream: (string(stream), string(stream)),
    b"l": lambda stream: [value(stream) for _ in range(leb128(stream))],
    b"r": lambda stream: {string(stream): value(stream) for _ in range(leb128(stream))},
}


def value(stream):
    return VALUES[stream.read(1)](stream)


def segments(box_dir):
    directory = box_dir / "private/journal"
    oldest, newest = struct.unpack("<QQ", checked_block((directory / "index").read_bytes()))
    return [directory / f"{number:010}.seg" for number in range(oldest, newest + 1)]


def entries(box_dir):
    """Each whole entry, with its `number` and `time` added. Fails on a broken chain."""
    found, chain = [], None
    for segment in segments(box_dir):
        data = segment.read_bytes()
        _, number, time, start = struct.unpack("<QQq32s", checked_block(data[:HEADER_BYTES]))
        assert chain in (None, start)
        chain, at = start, HEADER_BYTES
        while at + 16 <= len(data):
            length, complement, stamp = struct.unpack_from("<IIq", data, at)
            assert length ^ complement == 0xFFFFFFFF and stamp >= time
            end = at + 16 + length
            if end + 16 > len(data):
                break
            chain = hashlib.sha256(chain + data[at:end]).digest()
            assert chain[:16] == data[end:end + 16]
            found.append({**value(io.BytesIO(data[at + 16:end])), "number": number, "time": stamp})
            at, number, time = end + 16, number + 1, stamp
    return found
