"""The bytes that peers exchange."""

from dataclasses import replace
from pathlib import Path

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peer.protocol import wire
from peer.protocol.cluster import Cluster
from peer.protocol.envelope import OVERHEAD, Envelope
from peer.protocol.method import Rejected
from peer.protocol.methods import METHODS
from peer.protocol.packet import PUSH, Packet
from peer.schema.columns import Schema
from tests.fuzzing import Target

SAMPLES = Path(__file__).parents[1] / "samples"
CLUSTER = Cluster(Schema.of_numbers("ab", "ny"), "adagolf")
KEY, OTHER_KEY = bytes(range(32)), bytes(range(1, 33))
ENTRIES = [(-1.5, 7, "10.0.0.7:7470", 2**61), (-3.0, 2**64 - 1, "[fd00::8]:65535", 2**62)]
PACKET = Packet(
    PUSH, 2**63, 2**61 + 1, 2**61 + 2, True, True, "10.0.0.1:80", 0.0, ENTRIES, [b"model", 3, None]
)

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def reason(call, *arguments):
    with pytest.raises(Rejected) as caught:
        call(*arguments)
    return caught.value.reason


def test_the_sample_of_version_2_opens():
    sealed = (SAMPLES / "wire-2.bin").read_bytes()
    assert wire.decode(Envelope(CLUSTER, [KEY]).open(sealed)) == (PACKET, 7470)


def test_the_sample_of_version_1_is_refused_by_name():
    assert reason(Envelope(CLUSTER, [KEY]).open, (SAMPLES / "wire-1.bin").read_bytes()) == "version"


def test_ages_travel_and_clocks_do_not():
    later = replace(PACKET, clock=3600.0, entries=[(at + 3600, *rest) for at, *rest in ENTRIES])
    assert wire.encode(later, 7470) == wire.encode(PACKET, 7470)


def test_entries_make_way_only_if_that_keeps_one_datagram():
    def sent(payload_bytes):
        packet = replace(PACKET, entries=ENTRIES[1:] * 5, payload=[bytes(payload_bytes)])
        sealed = Envelope(CLUSTER, [KEY]).seal(wire.encode(packet, 65535))
        assert len(sealed) == wire.size(packet)
        return len(sealed) <= 1200, len(wire.decode(wire.encode(packet, 1))[0].entries)

    assert [sent(100), sent(950), sent(1080), sent(1150)] == [(True, 5), (True, 3), (True, 0), (False, 5)]


def test_a_sealed_message_shows_nothing_and_never_repeats():
    envelope = Envelope(CLUSTER, [KEY])
    one, other = envelope.seal(b"secret"), envelope.seal(b"secret")
    assert one[8:] != other[8:] and b"secret" not in one and len(one) == OVERHEAD + 6
    assert envelope.open(one) == b"secret"


def test_every_changed_byte_and_every_truncation_is_refused():
    envelope = Envelope(CLUSTER, [KEY])
    sealed = envelope.seal(b"message")
    flipped = [sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :] for at in range(len(sealed))]
    reasons = [reason(envelope.open, data) for data in flipped]
    assert reasons == ["malformed"] * 3 + ["version"] + ["key"] * 4 + ["forged"] * (len(sealed) - 8)
    assert {reason(envelope.open, sealed[:end]) for end in range(len(sealed))} == {"malformed", "forged"}


def test_another_cluster_is_refused_by_name():
    envelope = Envelope(CLUSTER, [KEY])
    others = {
        "key": Envelope(CLUSTER, [OTHER_KEY]),
        "schema": Envelope(Cluster(Schema.of_numbers("ac", "ny"), "adagolf"), [KEY]),
        "method": Envelope(Cluster(CLUSTER.schema, "golf"), [KEY]),
    }
    assert [reason(envelope.open, other.seal(b"")) for other in others.values()] == list(others)


def test_peers_with_different_epsilons_do_not_talk():
    plain, eight, four, same = (
        Envelope(Cluster(CLUSTER.schema, epsilon=e), [KEY]) for e in (None, 8.0, 4.0, 8)
    )
    assert [reason(eight.open, other.seal(b"")) for other in (plain, four)] == ["method", "method"]
    assert eight.open(same.seal(b"a")) == b"a"


def test_neighbouring_steps_of_a_key_rotation_understand_each_other():
    steps = [Envelope(CLUSTER, keys) for keys in ([KEY], [KEY, OTHER_KEY], [OTHER_KEY, KEY], [OTHER_KEY])]
    for step in range(3):
        assert steps[step].open(steps[step + 1].seal(b"a")) == steps[step + 1].open(steps[step].seal(b"a"))
    assert reason(steps[-1].open, steps[0].seal(b"a")) == "key"


@pytest.mark.parametrize(
    "data",
    [
        b"\x91" * 100_000,
        b"\xdd\xff\xff\xff\xff",
        b"\xc6\xff\xff\xff\xff",
        wire.encode(replace(PACKET, address="0.0.0.0:7470"), 1),
        wire.encode(replace(PACKET, entries=[(0.0, 1, "10.0.0.1:0", 1)]), 1),
        wire.encode(replace(PACKET, entries=[(5.0, 1, "10.0.0.1:1", 1)]), 1),
        wire.encode(replace(PACKET, entries=ENTRIES * 100), 1),
        wire.encode(PACKET, 65536),
    ],
    ids=["deep", "long list", "long bytes", "wildcard", "port 0", "future", "many entries", "port 65536"],
)
def test_hostile_layouts_are_malformed(data):
    assert reason(wire.decode, data) == "malformed"


scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.binary() | st.text()
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=4), max_leaves=6)


@pytest.fixture(scope="module", params=list(METHODS))
def target(request):
    return Target(request.param)


@quick
@given(st.data())
def test_any_value_in_any_place_is_taken_or_rejected(target, data):
    holder = message = msgpack.unpackb(target.example())
    at = data.draw(st.sampled_from([*range(10), 9, 9, 9, 9, 9, 9]))  # mostly the payload
    while isinstance(holder[at], list) and holder[at] and data.draw(st.integers(0, 4)):
        holder = holder[at]
        at = data.draw(st.integers(0, len(holder) - 1))
    if isinstance(holder[at], bytes) and data.draw(st.booleans()):
        holder[at] = np.random.default_rng(data.draw(st.integers(0, 999))).bytes(len(holder[at]))
    else:
        holder[at] = data.draw(values)
    target.check(msgpack.packb(message))


@quick
@given(st.integers(0, 2000), st.integers(0, 8), st.binary(max_size=8))
def test_any_damage_to_the_bytes_is_taken_or_rejected(target, at, length, damage):
    data = target.example()
    at %= len(data)
    target.check(data[:at] + damage + data[at + length :])
