"""Corrupt checkpoint bytes give a value or a clear error, and a flipped bit never another value."""

import hashlib
import random
import struct

import msgpack
import numpy as np
import pandas as pd
import pytest
from engine.checkpoint.test_store import VALUES

from daskeval.engine.checkpoint.codec import decode_value, encode_value
from daskeval.engine.checkpoint.store import Checkpoint

HUGE_SIZE = 2**40
OPERANDS = [
    None,
    -1,
    0,
    HUGE_SIZE,
    1.5,
    "O",
    "T",
    "U500000000",
    "V0",
    b"",
    [],
    (),
    (HUGE_SIZE,),
    [[]],
    {},
]
OPERANDS += [[("a", "O")], np.float64(1), np.zeros(2), pd.RangeIndex(HUGE_SIZE), pd.Index(["a"])]


def mutate_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        start = rng.randrange(len(data) + 1)
        removed_count, added_count = rng.choice([(1, 1), (1, 1), (4, 4), (0, 1), (1, 0)])
        data[start : start + removed_count] = rng.randbytes(added_count)
    return bytes(data)


def mutate_operand(data, rng):
    """Replace one part of the structure, and keep the MessagePack valid."""

    def mutate_node(node):
        if isinstance(node, msgpack.ExtType) and rng.random() < 0.9:
            code = node.code if rng.random() < 0.9 else rng.randrange(20)
            return msgpack.ExtType(code, mutate_operand(node.data, rng))
        if type(node) is list and node:
            index = rng.randrange(len(node))
            return [*node[:index], mutate_node(node[index]), *node[index + 1 :]]
        return mutate_bytes(node, rng) if isinstance(node, bytes) else rng.choice(OPERANDS)

    node = msgpack.unpackb(data, strict_map_key=False, unicode_errors="surrogatepass")
    return encode_value(mutate_node(node))


def fuzz_codec(seed, input_count):
    rng, corpus = random.Random(seed), [encode_value(value) for value in VALUES]
    errors = []
    for _ in range(input_count):
        try:
            decode_value(
                rng.choice([mutate_bytes, mutate_operand])(rng.choice(corpus[:-10] + corpus), rng)
            )
        except ValueError as error:
            errors.append(str(error))
    assert 0 < len(errors) < input_count
    assert all(error.startswith("The checkpoint entry is corrupt") for error in errors)


def write_with_checksum(path, body):
    path.write_bytes(
        b"daskeval checkpoint 1 %s\n%s" % (hashlib.sha256(body).hexdigest().encode(), body)
    )


def fuzz_reader(directory, seed, input_count):
    rng, entries = random.Random(seed), {"a": 0.5436, "b": [1, 2.5]}
    Checkpoint(directory).add_entries(entries)
    (path,) = directory.iterdir()
    content = path.read_bytes()
    for _ in range(input_count):
        path.write_bytes(mutate_bytes(content, rng))
        assert Checkpoint(directory).load(entries) in ({}, entries)
        write_with_checksum(path, mutate_bytes(content.partition(b"\n")[2], rng))
        assert Checkpoint(directory).load(entries).keys() <= entries.keys()


@pytest.mark.filterwarnings("ignore")
def test_the_codec_returns_a_value_or_names_the_corruption():
    fuzz_codec(seed=0, input_count=1500)


def test_the_reader_returns_the_written_values_or_none(tmp_path):
    fuzz_reader(tmp_path, seed=0, input_count=300)


def encode_extension(code, *parts):
    return encode_value(msgpack.ExtType(code, encode_value(list(parts))))


def nest_tuples(depth):
    data = b"\xc0"
    for _ in range(depth):
        data = b"\xc9" + struct.pack(">I", len(data) + 1) + b"\x00\x91" + data
    return data


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(encode_extension(1, "|O", (1,), b"\x01" * 8), id="pointers from bytes"),
        pytest.param(encode_extension(1, "U500000000", (1,), ["a"]), id="huge item size"),
        pytest.param(encode_extension(1, "V0", (HUGE_SIZE,), b""), id="empty items"),
        pytest.param(
            encode_extension(4, np.float64(1), pd.RangeIndex(HUGE_SIZE), 0), id="broadcast"
        ),
        pytest.param(encode_extension(1, "<f8", pd.RangeIndex(HUGE_SIZE), b""), id="huge range"),
        pytest.param(nest_tuples(5000), id="deep nesting"),
    ],
)
def test_a_small_entry_cannot_exhaust_memory_or_the_stack(data):
    with pytest.raises(ValueError, match="checkpoint entry is corrupt"):
        decode_value(data)


@pytest.mark.parametrize("keys", [b"7", b"null", b'[["a"]]', b'["a", 1]', b"[" * 200_000], ids=len)
def test_a_file_with_a_malformed_key_line_is_ignored(tmp_path, keys):
    Checkpoint(tmp_path).add_entries({"b": 2})
    write_with_checksum(
        tmp_path / "other.replicates", keys + b"\n" + encode_value([encode_value(1)])
    )
    assert Checkpoint(tmp_path).load(["a", "b"]) == {"b": 2}
