"""The calls of a program that embeds a peer, which can overlap at a chosen step."""

from contextlib import suppress
from decimal import Decimal

import msgspec
import numpy as np
import pandas as pd
import pytest

from peer.daemon.api import NoModel
from peer.daemon.config import write_cluster
from peer.schema.times import to_seconds
from tests.daemon.api.live import CLUSTER, SCHEMA
from tests.daemon.embedded import embedded


@pytest.fixture
def folder(tmp_path):
    write_cluster(tmp_path / "cluster", CLUSTER)
    return tmp_path


async def hold(peer, x):
    with suppress(NoModel):
        await peer.api.predict([{"x": x}], ids=["a"])


async def learn(peer, x):
    await peer.api.learn([{"x": x, "class": "no"}], ids=["a"])


def before_the_label_is_stored(peer, call):
    settle = peer.store.settle

    async def late(*args):
        peer.store.settle = settle
        await call(peer, 2)
        return await settle(*args)

    peer.store.settle = late


async def stored(peer):
    return [(row["x"], row["class"]) for row in (await peer.store.rows_from(0)).rows]


@pytest.mark.parametrize("first", [hold, learn])
async def test_a_label_does_not_bring_back_a_row_that_is_replaced_meanwhile(folder, first):
    async with embedded(folder) as peer:
        await first(peer, 1)
        before_the_label_is_stored(peer, learn)
        assert (await peer.api.label(["a"], ["yes"])).accepted == 1
        assert await stored(peer) == [(2, "yes")]


async def test_a_label_does_not_drop_a_row_that_is_predicted_meanwhile(folder):
    async with embedded(folder) as peer:
        await hold(peer, 1)
        before_the_label_is_stored(peer, hold)
        await peer.api.label(["a"], ["yes"])
        assert peer.store.pending.count == 1
        await peer.api.label(["a"], ["no"])
        assert await stored(peer) == [(1, "yes"), (2, "no")]


async def test_a_decimal_is_still_a_number_after_a_restart(folder):
    async with embedded(folder) as peer:
        await learn(peer, Decimal("1.5"))
    async with embedded(folder) as peer:
        await peer.replayed.wait()
        assert "rows_unfit" not in peer.status()["diagnosis_codes"]


async def test_a_time_of_pandas_or_numpy_is_stored_as_that_time(folder):
    schema, time = msgspec.structs.replace(SCHEMA, time="when"), "1971-03-04T05:00"
    write_cluster(folder / "cluster", msgspec.structs.replace(CLUSTER, schema=schema))
    async with embedded(folder) as peer:
        for cell in (np.datetime64(time, "ns"), pd.Timestamp(time)):
            await peer.api.learn([{"when": cell, "class": "no"}])
        rows = (await peer.store.rows_from(0)).rows
    assert [to_seconds(row["when"]) for row in rows] == [to_seconds(time)] * 2


async def test_a_forgotten_row_is_no_longer_reported_as_unfit(folder):
    async with embedded(folder) as peer:
        await learn(peer, 1)
    schema = msgspec.structs.replace(SCHEMA, classes=("yes", "maybe"))
    write_cluster(folder / "cluster", msgspec.structs.replace(CLUSTER, schema=schema))
    async with embedded(folder) as peer:
        await peer.replayed.wait()
        assert "rows_unfit" in peer.status()["diagnosis_codes"]
        await peer.controls.forget(["a"])
        assert "rows_unfit" not in peer.status()["diagnosis_codes"]
