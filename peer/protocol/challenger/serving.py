"""What a site predicts with: the latest shared model that it trusts, adjusted to its own rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from peer.drift.conflict import MIN_REFERENCE, Reference, mean_loss
from peer.learning import site_map
from peer.learning.model import Model
from peer.protocol.challenger.adjustment import Adjuster, Adjustment
from peer.protocol.challenger.config import Config
from peer.protocol.challenger.quarantine import Quarantine
from peer.protocol.challenger.site_rows import Selection, SiteRows
from peer.protocol.challenger.summary import SharedModel, Solution
from peer.protocol.method import Job
from peer.schema.columns import Schema
from peer.schema.feature_map import FeatureMap


class Serving:
    """Champion and challenger: a new shared model is served unless it is clearly worse on the site's rows."""

    def __init__(self, rows: SiteRows, schema: Schema, config: Config) -> None:
        self.champion: Model | None = None
        self.inherited = False  # the champion came from a model file or an earlier release
        self.classes = 0.0  # that the champion knows
        self.refusing = False
        self.adjustment: Adjustment | None = None
        self._rows, self._schema, self._config = rows, schema, config
        self._adjuster = Adjuster(schema, config)
        self._tested: Model | None = None
        self._adjusted = (0, 0)  # rows observed and removed, when the adjustment was made
        self._holiday = 0  # the first row of the holiday that the adjustment is for, or 0
        # The latest search for functions of its own: what it rested on, and how many rows there were.
        self._searched: tuple[object, int] = (None, 0)
        self._served: tuple[Model | None, Adjustment | None, Model | None] = (None, None, None)

    def base(self, shared: Model | None) -> Model | None:
        """The shared model, if it is close to one that passed the test."""
        champion = self.champion
        if champion is None or shared is champion:
            return shared
        trusted = shared is not None and not self.inherited and shared.is_near(champion, self._config.retest)
        return shared if trusted else champion

    def model(self, shared: Model | None) -> Model | None:
        if self.adjustment is None:
            return self.base(shared)
        if self._served[0] is not shared or self._served[1] is not self.adjustment:
            self._served = shared, self.adjustment, self.adjustment.apply(self.base(shared))
        return self._served[2]

    def crown(self, model: Model, inherited: bool = False) -> None:
        self.champion, self.inherited, self.refusing = model, inherited, False
        self._served = (None, None, None)

    def forget_rows(self) -> None:
        """The concept has changed, and with it the rows to judge and adjust by."""
        self.adjustment, self._tested, self._adjusted = None, None, (self._rows.bookmark.first, 0)

    def test(self, shared: Model, solution: Solution, at_rest: bool) -> Job | None:
        """A job that tests `shared`, if it needs one."""
        champion, config, mark = self.champion, self._config, self._rows.bookmark
        if shared is self._tested or shared is champion:
            return None
        if not at_rest and self._tested is not None and shared.is_near(self._tested, config.retest):
            return None
        self._tested = shared
        enough = self._rows.shareable(0, mark.screened) >= MIN_REFERENCE
        if champion is None or not (enough or self.inherited):
            self._judge(shared, solution, 0.0)
            return None
        rows = self._rows.select(mark.screened - 8 * config.test_rows, mark.screened, exact=True)
        compute = partial(self._handicap, replace(solution.reference, model=shared), champion, rows)
        cells = min(len(rows), config.test_rows) * shared.weights.size
        return Job(compute, partial(self._judge, shared, solution), cells)

    def adjust(
        self, shared: Model | None, summaries: SharedModel, quarantine: Quarantine, turn: bool, at_rest: bool
    ) -> Job | None:
        """A job that fits the site's own model, if one is due.

        While the rule has changed at all sites, for a holiday or for good, it takes only the rows since.
        """
        rows, base, last = self._rows, self.base(shared), self.adjustment
        first = max(rows.bookmark.first, quarantine.holiday)
        if quarantine.holiday != self._holiday:
            self._holiday, self._adjusted = quarantine.holiday, (first, rows.removed)
        count, new = rows.observed - first, rows.observed - self._adjusted[0]
        unshared = rows.shareable(rows.shared, rows.observed)
        weighty = min(new, count if base is None else unshared) > (0 if base is None else 0.05 * base.age)
        if not count or (count < MIN_REFERENCE and not weighty and last is None):
            return None
        change = new + abs(rows.removed - self._adjusted[1])
        stale = last is None or last.base is not base
        outgrown = (
            last is not None and last.base is not None and base is not None and base.age > 1.5 * last.base.age
        )
        scaler, sites = summaries.scaler, max(len(summaries.sites), 1)
        functions, searches = self._own_functions(base, count, at_rest) if sites > 1 else (None, False)
        if not (
            weighty
            or searches
            or outgrown
            or 3 * change > count
            or (at_rest and (stale or change))
            or (
                turn
                and stale
                and not (last and last.base and base and base.is_near(last.base, self._config.retest))
            )
        ):
            return None
        self._adjusted = rows.observed, rows.removed
        own = rows.select(first, rows.bookmark.screened if quarantine.holding else rows.observed, exact=True)
        if not len(own):  # all are held, so theirs is the rule of this site
            own = rows.select(0, rows.observed, exact=True, held=True)
            unshared = len(own)
        if not len(own):
            return None

        def compute() -> Adjustment:
            found = self._adjuster.fit(own, base, unshared, scaler, sites)
            if functions or searches:
                found = replace(found, own=self._adjuster.with_functions(found.own, own, functions))
            return found

        terms = self._schema.width if base is None else base.weights.shape[1]
        return Job(compute, partial(setattr, self, "adjustment"), (4 * terms + 1000 * searches) * len(own))

    def _own_functions(self, base: Model | None, count: int, at_rest: bool) -> tuple[FeatureMap | None, bool]:
        """The map with the site's own functions, if it has some that still hold; or whether to seek some."""
        if base is None or not site_map.has_room(base.feature_map, count, len(self._schema.classes)):
            return None, False
        grounds, last = (base.feature_map.tags, self._rows.removed), self.adjustment
        same = grounds == self._searched[0]
        if at_rest and not (same and count < 2 * self._searched[1]):
            self._searched = grounds, count
            return None, True
        kept = same and last is not None and last.own.feature_map.tags[:-1] == base.feature_map.tags
        return last.own.feature_map if last and kept else None, False

    def _judge(self, shared: Model, solution: Solution, handicap: float) -> None:
        classes = float(solution.reference.known.sum())
        if self.inherited and self.champion is not None:
            size, age = shared.weights.size, self.champion.age
            grown = shared.age >= min(0.5 * age, 1000 * size)
            knows_enough = classes >= len(self._schema.classes) or shared.age >= age
            passes = knows_enough and handicap < (0.25 if grown else -1)
        else:
            # A model that knows more classes may well be worse on the few that this site has.
            passes = handicap < 1 or classes > self.classes
            self.refusing = not passes
        if passes:
            self.classes = classes
            self.crown(shared)

    def _handicap(self, challenger: Reference, champion: Model, rows: Selection) -> float:
        """Above 1 the challenger is clearly worse on these rows, and below -1 clearly better."""
        if not len(rows):
            return 0.0
        config, shares = self._config, challenger.shares
        rows = rows.sample(config.test_rows)
        everything, scored = (
            np.ones_like(challenger.known),
            (rows.features, rows.labels, rows.relative_weights),
        )
        new, old = (
            mean_loss(Reference(model, challenger.counts, everything).score(*scored), shares)
            for model in (challenger.model, champion)
        )
        return (new - old) / (
            config.clearly_worse * float(-shares @ np.log(shares)) + config.alarm / len(rows)
        )
