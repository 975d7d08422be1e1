"""One site's accident is no drift, a drift is no accident, and sites may differ."""

import numpy as np
import pytest

from peer.protocol.challenger import Challenger
from peer.protocol.challenger.records import Topic, pack_record
from peer.protocol.challenger.summary import Summary
from tests.protocol.challenger.sites import SLOPES, Sites, blobs, error, noisy, plane

ACCIDENTS = {
    "inverted labels": lambda rng, x, y: (x, 1 - y),
    "shuffled labels": lambda rng, x, y: (x, rng.permutation(y)),
    "one label for all": lambda rng, x, y: (x, 0 * y),
    "cents": lambda rng, x, y: (x * [100, 1, 1, 1, 1, 1], y),
    "an offset": lambda rng, x, y: (x + [0, 32, 0, 0, 0, 0], y),  # noqa: RUF005
    "swapped columns": lambda rng, x, y: (x[:, [1, 0, 2, 3, 4, 5]], y),
    "a sign": lambda rng, x, y: (x * [-1, 1, 1, 1, 1, 1], y),
    "an empty column": lambda rng, x, y: (x * [np.nan, 1, 1, 1, 1, 1], y),
}


@pytest.mark.parametrize(("rate", "draw"), [(2, plane), (60, plane), (60, noisy)])
@pytest.mark.parametrize("accident", ACCIDENTS)
def test_an_accident_costs_the_other_sites_two_points_at_most(rng, accident, rate, draw):
    sites, test = Sites(4), draw(rng, 4000)

    def rows(site, spoil=False):
        points, labels = draw(rng, 4 if site else rate)
        return ACCIDENTS[accident](rng, points, labels) if spoil and not site else (points, labels)

    def worst():
        return max(error(sites[site].model, *test) for site in (1, 2, 3))

    sites.stream(50, rows)
    before = worst()
    assert max(sites.stream(50, lambda site: rows(site, spoil=True), worst)) < before + 0.02
    assert sites.reports("held")[1:] == [0, 0, 0]
    sites.stream(50, rows)
    assert max(worst(), error(sites[0].model, *test)) < before + 0.005
    assert sites.reports("drifts") == [0] * 4


@pytest.mark.parametrize(("accident", "column"), [("cents", "x0"), ("an offset", "x1"), ("a sign", "x0")])
def test_held_rows_are_reported_with_the_column_at_fault_and_can_be_released(rng, accident, column):
    sites = Sites(3)
    sites.stream(60, lambda _: plane(rng, 8))
    sites.feed(0, *ACCIDENTS[accident](rng, *plane(rng, 320)))
    sites.run(20)
    report, age = sites[0].report(), sites[1].shared_model.age
    assert 300 <= report.held <= 340 and report.held_columns == (column,)
    assert sorted(site.held for site in sites[1].sites()) == [0, 0, report.held]
    assert sites[0].release() == report.held
    sites.run(20)
    assert sites[1].shared_model.age == age + report.held and not sites[0].report().held


@pytest.mark.parametrize("min_rows", [1, 16])
@pytest.mark.parametrize("labelled", [(0, 1, 2, 3), (0, 1), (2,)])
def test_a_change_at_the_sites_that_get_labels_is_one_drift(rng, labelled, min_rows):
    sites, other = Sites(4, min_rows=min_rows), np.roll(SLOPES, 3)
    sites.stream(80, lambda site: plane(rng, 6) if site in labelled else None)
    sites.stream(60, lambda site: plane(rng, 6, other) if site in labelled else None)
    assert sites.reports("drifts") == [1] * 4 and not any(sites.reports("held"))
    assert error(sites[3].model, *plane(rng, 2000, other)) < 0.07


def test_a_moving_concept_shortens_the_memory_and_a_still_one_does_not(rng):
    def rule(cycle):
        return np.r_[np.cos(cycle / 150), np.sin(cycle / 150), 0, 0, 0, 0]

    moving, still = Sites(4), Sites(4)
    moving.stream(400, lambda _: plane(rng, 8, rule(moving.cycle)))
    still.stream(400, lambda _: plane(rng, 8, rule(0)))
    assert error(moving[0].model, *plane(rng, 2000, rule(moving.cycle))) < 0.07
    assert moving[0].shared_model.age < 3000 and still[0].shared_model.age > 11_000


def test_a_new_class_is_neither_accident_nor_drift(rng):
    sites = Sites(3, classes=3)
    sites.stream(60, lambda _: blobs(rng, 8, [0, 1]))
    sites.stream(60, lambda site: blobs(rng, 8, [0, 1] if site else [2]))
    assert not any(sites.reports("held") + sites.reports("drifts"))
    assert error(sites[1].model, *blobs(rng, 1000, [2])) < 0.5


@pytest.mark.parametrize("count", [1, 3])
def test_a_backfill_with_its_times_is_history_even_at_every_site(rng, count):
    sites = Sites(count)
    sites.stream(60, lambda _: plane(rng, 8))
    for site in range(count):
        sites.feed(site, *plane(rng, 5000, np.roll(SLOPES, 3)), ago=3e7)
    sites.stream(40, lambda _: plane(rng, 8))
    assert sites.reports("drifts") == [0] * count
    assert error(sites[0].model, *plane(rng, 2000)) < 0.04


def test_sites_that_load_at_once_outvote_a_larger_one_with_swapped_labels(rng):
    sites = Sites(4)
    for site in range(4):
        sites.feed(site, *(plane(rng, 800) if site else plane(rng, 8000, -SLOPES)))
    sites.run(120)
    assert error(sites[1].shared_model, *plane(rng, 2000)) < 0.03
    assert sites.reports("held")[1:] == [0, 0, 0]


def test_a_site_keeps_its_own_base_rate_and_rule(rng):
    sites, own = Sites(4), SLOPES * [1, 1, -1, 1, 1, 1]
    for site in range(4):
        sites.feed(site, *(noisy(rng, 3000) if site else noisy(rng, 1500, own, bias=-2)))
    sites.run(80)
    points, labels = noisy(rng, 5000, own, bias=-2)
    assert abs(sites[0].model.probabilities(points)[:, 1].mean() - labels.mean()) < 0.02
    assert error(sites[0].model, points, labels) < error(sites[0].shared_model, points, labels) - 0.03
    assert not any(sites.reports("held"))


@pytest.mark.parametrize("claim", [1e3, 1e11])
def test_a_summary_with_absurd_rows_and_weights_is_not_served(rng, claim):
    sites, test = Sites(3), plane(rng, 2000)
    sites.stream(40, lambda _: plane(rng, 8))
    now, tag = float(sites.cycle), sites[0]._replica.terms[1]
    shift = -claim * np.append(SLOPES, 0)[None]
    summary = Summary.of(
        tag, (), -np.inf, np.full(4, now), [claim, 0, claim, 0, 0], np.full(2, claim / 2), shift
    )
    sites[0].receive([now, None, [pack_record(99, Topic.SUMMARY, 0, now, summary.pack(now))]])
    worst = sites.stream(
        60, lambda _: plane(rng, 8), lambda: max(error(sites[s].model, *test) for s in range(3))
    )
    assert max(worst) < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_a_young_wide_model_takes_its_own_errors_for_no_drift(seed):
    rng, site = np.random.default_rng(seed), Sites(1, width=110)
    for _ in range(3):
        site.feed(0, *plane(rng, 200, np.arange(110) < 3))
        site.run(10)
    assert site[0].shared_model.age == 600 and site.reports("drifts") == [0]


def test_every_row_of_a_long_steady_load_counts(rng):
    site = Sites(1)
    site.stream(100, lambda _: noisy(rng, 2000))
    site.run(10)
    assert site[0].shared_model.age == 200_000


def test_the_second_site_to_load_its_rows_cannot_pass_for_the_only_one_with_labels(rng):
    sites = Sites(3)
    sites.feed(0, *plane(rng, 500))
    sites.run(10)
    sites.feed(1, *ACCIDENTS["inverted labels"](rng, *plane(rng, 500)))
    sites.run(20)
    assert sites.reports("drifts") == [0, 0, 0] and sites.reports("held") == [0, 500, 0]
    assert error(sites[2].model, *plane(rng, 2000)) < 0.05


def test_a_new_range_of_two_columns_together_is_no_conflict(rng):
    def rows(count, gap):
        points, labels = noisy(rng, count, np.array([0, 0, 2, 0, 0, 0]), bias=-4.5)
        points[:, 1] = points[:, 0] + 0.1 * points[:, 1] + gap
        return points, labels | (gap > 0)

    sites = Sites(3)
    sites.stream(60, lambda _: rows(20, 0))
    for site in range(3):
        sites.feed(site, *rows(32, 0.7))
    sites.stream(20, lambda _: rows(20, 0))
    assert sites.reports("drifts") == sites.reports("held") == [0] * 3


def test_a_site_that_refuses_the_shared_model_still_does_after_a_restart(rng):
    sites, rows = Sites(2, linear=True), plane(rng, 320)
    sites.stream(
        20, lambda site: plane(rng, 16) if site else tuple(part[sites.fed[0] :][:16] for part in rows)
    )
    sites.run(10)
    now, tag, shift = float(sites.cycle), sites[0]._replica.terms[1], -1e4 * np.append(SLOPES, 0)[None]
    summary = Summary.of(tag, (), -np.inf, np.full(4, now), [1e4, 0, 1e4, 0, 0], np.full(2, 5e3), shift)
    sites[0].receive([now, None, [pack_record(99, Topic.SUMMARY, 0, now, summary.pack(now))]])
    sites.run(20)
    assert sites[0].report().refusing
    again = Challenger(sites[0]._cluster, rng)
    again.restore(sites[0].snapshot())
    again.observe(*rows)
    while job := again.job():
        job.finish(job.compute())
    assert again.report().refusing and error(again.model, *rows) < 0.1
