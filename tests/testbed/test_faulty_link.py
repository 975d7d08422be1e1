import asyncio
import ctypes
import math
import shutil
from pathlib import Path
from random import Random

import pytest

from peer.scenario import FAULTS, Faults
from peer.testbed.faulty_link import FaultyLink
from peer.testbed.shared import Absence, SharedControls

SAMPLE = Path(__file__).parent.parent / "samples" / "switchboard-1.bin"


class Wire:
    def __init__(self):
        self.carried = []

    def send(self, address, packet):
        self.carried.append(packet)

    def receive(self, packet, source):
        self.carried.append(packet)
        return "reply"

    def receive_reply(self, packet, source):
        self.carried.append(packet)


@pytest.fixture
def shared(tmp_path):
    shared = SharedControls.create(tmp_path / "switchboard", 3, lease=math.inf)
    for slot, address in zip(shared.slots, (b"127.0.0.1:7", b"127.0.0.1:700", b"127.0.0.1:70"), strict=True):
        slot.gossip = address
    return shared


def linked(shared, cycle=0.001):
    wire = Wire()
    return wire, FaultyLink(wire, shared, 0, cycle, Random(1))


async def test_messages_and_replies_meet_the_drop_and_delay_that_are_set(shared):
    shared.faults = FAULTS["af-hard"]
    wire, link = linked(shared, cycle=0.01)
    for number in range(2000):
        link.send("127.0.0.1:70", number)
        link.receive_reply(-number, "127.0.0.1:70")
    slot = shared.slots[0]
    assert not wire.carried
    assert slot.dropped / slot.sent == pytest.approx(0.5, abs=0.03)
    while slot.passed + slot.dropped < slot.sent:
        await asyncio.sleep(0.01)
    assert len(wire.carried) == slot.passed
    assert sum(number < 0 for number in wire.carried) == pytest.approx(1000, abs=100)
    assert slot.delay / slot.passed > 5.2  # 5.5, and more on a busy machine


def test_a_message_is_not_dropped_a_second_time_on_arrival(shared):
    shared.faults = Faults(drop=1.0)
    assert linked(shared)[1].receive("push", "127.0.0.1:70") == "reply"


def test_a_partition_cuts_only_what_crosses_it(shared):
    wire, link = linked(shared)
    shared.slots[1].side, shared.header.split = 1, True
    link.send("127.0.0.1:700", "across")
    link.receive_reply("back across", "127.0.0.1:700")
    link.send("127.0.0.1:70", "within")
    shared.heal()
    link.send("127.0.0.1:700", "healed")
    assert wire.carried == ["within", "healed"]
    assert (shared.total("cut"), shared.total("dropped")) == (2, 0)


def test_an_offline_peer_neither_sends_nor_hears(shared):
    wire, link = linked(shared)
    shared.slots[0].absence = Absence.OFFLINE
    link.send("127.0.0.1:70", "push")
    link.receive_reply("reply", "127.0.0.1:70")
    assert link.receive("push", "127.0.0.1:70") is None
    assert not wire.carried


def test_the_sample_file_opens_and_another_version_does_not(tmp_path):
    path = Path(shutil.copy(SAMPLE, tmp_path))
    shared = SharedControls(path)
    assert (shared.faults.delay, shared.header.drifts, shared.find("10.0.0.2:7470")) == ((1.0, 10.0), 3, 1)
    assert [slot.state for slot in shared.present().values()] == ["starting", "online"]
    path.write_bytes(bytes(ctypes.c_uint32(99)) + SAMPLE.read_bytes()[4:])
    with pytest.raises(ValueError, match="another version"):
        SharedControls(path)
