"""A row spends its epsilon once, whatever happens to its peer or its cluster file."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from peer.daemon.config import write_cluster
from peer.schema.columns import Column
from tests.daemon.api.live import CLUSTER, PROBES, SCHEMA, labelled
from tests.daemon.embedded import embedded, pass_cycles, until
from tests.daemon.gossiping import run_cycles
from tests.daemon.released import CASES
from tests.peers import Peers, wait_until

PRIVATE = replace(CLUSTER, epsilon=8.0)
CHANGES = {
    "schema": replace(PRIVATE, schema=replace(SCHEMA, columns=(*SCHEMA.columns, Column("z", "number")))),
    "a weaker epsilon": replace(PRIVATE, epsilon=20.0),
    "a stronger epsilon": replace(PRIVATE, epsilon=4.0),
    "no epsilon": CLUSTER,
}


def shared_rows(peer):
    return sum(site.rows for site in peer.node.method.sites())


async def share(peer, rows):
    """Returns the number of rows that the site's summary then stands for."""
    await peer.api.learn(rows)
    await pass_cycles(peer, 10)
    return await until(lambda: not peer.status()["rows_waiting"] and shared_rows(peer))


@pytest.fixture
async def spent(tmp_path):
    """The folder of a peer that has shared 2,000 rows."""
    write_cluster(tmp_path / "cluster", PRIVATE)
    async with embedded(tmp_path) as peer:
        assert await share(peer, labelled(2000)) == 2000
    return tmp_path


def test_a_restart_sends_nothing_new(tmp_path):
    def heard():
        run_cycles(onlooker, 50)
        return onlooker.status()["model"]

    with Peers(tmp_path, PRIVATE) as peers:
        onlooker = peers.start()
        site = peers.start(join=[onlooker])
        site.post("/v1/learn", {"rows": labelled(320)})
        before = wait_until(lambda: (model := heard()) == heard() and model)
        assert site.stop() == 0
        site = peers.start(state=site.state)
        wait_until(lambda: site.status()["messages_received"] > 20)
        assert heard() == before and before["age"] == 320


async def test_rows_that_are_fitted_again_after_a_crash_have_the_same_noise(spent):
    async def fitted_without(*settings):
        folder = shutil.copytree(spent, spent.with_name(f"{spent.name}-{len(settings)}"))
        with closing(sqlite3.connect(folder / "state/state.db")) as db, db:
            db.executemany("DELETE FROM settings WHERE name = ?", [(name,) for name in settings])
        async with embedded(folder) as peer:
            await until(lambda: shared_rows(peer) == 2000)
            await pass_cycles(peer, 10)
            return peer.node.method.shared_model.weights

    saved, again = await fitted_without(), await fitted_without("node")
    with_fresh_noise = await fitted_without("node", "privacy")
    assert np.linalg.norm(again - saved) < 0.2 * np.linalg.norm(with_fresh_noise - saved)


@pytest.mark.parametrize("change", CHANGES)
async def test_under_other_terms_old_rows_stay_home_and_the_earlier_model_serves(spent, change):
    for cluster, total in (CHANGES[change], 500), (CHANGES[change], 1000):  # the second start changes nothing
        write_cluster(spent / "cluster", cluster)
        async with embedded(spent) as peer:
            assert (await peer.api.predict(PROBES, shared=True)).labels == ["no", "yes"]
            assert await share(peer, labelled(500, total)) == total
            assert (await peer.api.predict(PROBES)).labels == ["no", "yes"]


async def test_another_method_gets_none_of_the_old_rows_and_neither_does_the_first_again(spent):
    write_cluster(spent / "cluster", replace(CLUSTER, method="adagolf"))
    async with embedded(spent) as peer:
        await pass_cycles(peer, 30)
        assert peer.node.model is None or peer.node.model.age == 0
    write_cluster(spent / "cluster", PRIVATE)
    async with embedded(spent) as peer:
        assert await share(peer, labelled(500, 1)) == 500
        assert (await peer.api.predict(PROBES)).labels == ["no", "yes"]


async def test_rows_that_the_release_shared_are_not_shared_again(tmp_path):
    [case] = (case for case in CASES if case.epsilon)
    case.unpack(tmp_path)
    for total in 500, 1000:
        async with embedded(tmp_path) as peer:
            assert await share(peer, case.labelled(500, total)) == total
