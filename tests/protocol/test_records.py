"""A record of the default method that is malformed or absurd is rejected, or does no harm."""

import struct

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peer.protocol.challenger.records import CLUSTER, MAX_TIME, Record, Topic, pack_record
from tests.fuzzing import RECIPIENT, SENDER, Target

PAYLOAD, CLOCK, RECORDS = 9, 0, 2  # places in a message, and in its payload
SIZES = [
    0.0,
    1e-320,
    1e-44,
    2e-30,
    1e-7,
    1.0,
    7.0,
    6e4,
    1e9,
    0.99 * MAX_TIME,
    9e14,
    9e29,
    3e38,
    1e300,
    np.inf,
]
numbers = st.sampled_from([*SIZES, *(-size for size in SIZES), np.nan])
values = st.recursive(
    st.none() | st.booleans() | st.sampled_from([-1, 0, 2**31, 2**64 - 1]) | numbers | st.text(max_size=300),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)
# The numbers in each kind of body that is not msgpack. The last format repeats.
FORMATS = {Topic.SUMMARY: "IdBf", Topic.REPORT: "feBef", Topic.SCALER: "d", Topic.PROBE: "Idf"}


@pytest.fixture(scope="module", params=[{}, {"min_rows": 1}, {"epsilon": 8.0}], ids=str)
def target(request):
    return Target("challenger", **request.param)


def test_the_example_has_every_kind_of_record():
    records = msgpack.unpackb(Target("challenger").example())[PAYLOAD][RECORDS]
    assert {Record.parse(data).topic for data in records} == set(Topic)


def spoiled_body(record, draw):
    if record.topic in (Topic.FEATURES, Topic.SEED):  # anywhere, since their numbers are of many kinds
        with np.errstate(over="ignore"):
            number = np.array(draw(numbers)).astype(draw(st.sampled_from("fd"))).tobytes()
        at = draw(st.integers(0, len(record.body) - len(number)))
        return record.body[:at] + number + record.body[at + len(number) :]
    if record.topic not in FORMATS:
        fields = msgpack.unpackb(record.body)
        if not isinstance(fields, list):
            return msgpack.packb(draw(values))
        fields[draw(st.integers(0, len(fields) - 1))] = draw(numbers | values)
        return msgpack.packb(fields)
    layout = "<" + FORMATS[record.topic]
    while struct.calcsize(layout) < len(record.body):
        layout += layout[-1]
    fields = list(struct.unpack(layout, record.body))
    for at in draw(st.lists(st.integers(layout[1] == "I", len(fields) - 1), min_size=1, max_size=4)):
        with np.errstate(over="ignore"):
            kind = layout[at + 1]
            fields[at] = (
                draw(st.integers(0, 255)) if kind == "B" else float(np.array(draw(numbers)).astype(kind))
            )
    return struct.pack(layout, *fields)


def spoiled(data, draw):
    record = Record.parse(data)
    site, version, stamp, body = record.site, record.version, record.stamp, record.body
    parts = draw(
        st.lists(
            st.sampled_from(["site", "version", "stamp", "body", "body", "length"]), min_size=1, max_size=3
        )
    )
    if "site" in parts:
        site = draw(st.sampled_from([CLUSTER, SENDER, RECIPIENT, 3, 2**64 - 1]))
    if "version" in parts:
        version = draw(st.sampled_from([0, 1, 2, 2**31 - 1, 2**32 - 1]))
    if "stamp" in parts:
        stamp = draw(numbers | st.just(float(np.nextafter(MAX_TIME, 0))))
    if "body" in parts:
        body = spoiled_body(record, draw)
    elif "length" in parts:
        body = body[: draw(st.integers(0, len(body)))] + draw(st.binary(max_size=8))
    return pack_record(site, record.topic, version, stamp, body)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_an_absurd_record_is_rejected_or_breaks_nothing(target, data):
    message = msgpack.unpackb(target.example())
    records = message[PAYLOAD][RECORDS]
    for at in data.draw(st.sets(st.integers(0, len(records) - 1), min_size=1, max_size=3)):
        records[at] = spoiled(records[at], data.draw)
    if not data.draw(st.integers(0, 5)):
        message[PAYLOAD][CLOCK] = data.draw(numbers | st.just(float(np.nextafter(MAX_TIME, 0))))
    target.check(msgpack.packb(message))
