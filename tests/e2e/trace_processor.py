"""Asks Perfetto's trace processor about a trace, in the protocol of its trace_processor.proto."""

import io
import struct
from pathlib import Path

from support import TOOLS_DIR, run

ENGINE_DIR = TOOLS_DIR / "trace-processor"
APPEND, FINISH, QUERY = 1, 2, 3
NULL, INTEGER, REAL, TEXT = 1, 2, 3, 4
PROBLEMS = """select name, value from stats
    where value > 0 and (severity != 'info' or name glob '*misplaced*' or name glob 'flow_*')"""


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def read_varint(stream):
    [byte] = stream.read(1)
    return byte if byte < 128 else byte & 127 | read_varint(stream) << 7


def values(message, wanted):
    """The values of one field of a message."""
    stream = io.BytesIO(message)
    while stream.tell() < len(message):
        tag, value = read_varint(stream), read_varint(stream)
        if tag & 7 == 2:
            value = stream.read(value)
        if tag >> 3 == wanted:
            yield value


def cells(batch):
    kinds, integers, reals, texts = (b"".join(values(batch, number)) for number in (1, 2, 3, 5))
    integers, reals, texts = io.BytesIO(integers), io.BytesIO(reals), iter(texts.split(b"\0"))
    readers = {
        NULL: lambda: None,
        INTEGER: lambda: (read_varint(integers) + 2**63) % 2**64 - 2**63,
        REAL: lambda: struct.unpack("<d", reals.read(8))[0],
        TEXT: lambda: next(texts).decode(),
    }
    return [readers[kind]() for kind in kinds]


def tables(replies):
    """A list of rows for each query. Its first reply names the columns."""
    found = []
    for result in (result for reply in values(replies, 1) for result in values(reply, 203)):
        assert not any(values(result, 2)), list(values(result, 2))
        width = len(list(values(result, 1)))
        if width:
            found.append((width, []))
        for batch in values(result, 3):
            found[-1][1].extend(cells(batch))
    return [list(zip(*[iter(flat)] * width)) for width, flat in found]


def query_trace(node, path, *statements):
    """The rows of each statement. It asserts that the trace loads without a complaint."""
    requests = [field(2, APPEND) + field(101, path.read_bytes()), field(2, FINISH)]
    for sql in (PROBLEMS, *statements):
        requests.append(field(2, QUERY) + field(103, field(1, sql.encode())))
    stream = b"".join(field(1, field(1, i) + request) for i, request in enumerate(requests))
    script = Path(__file__).with_suffix(".js")
    problems, *results = tables(run(node, script, ENGINE_DIR, input=stream, text=False).stdout)
    assert problems == []
    return results
