"""The constants of the default method."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Config:
    # Fitting

    # The ridge on the shared weights. More steadies a young model, and blurs a sharp boundary.
    prior: float = 0.1
    # More ridge for each standard deviation of noise, times a row's length. Noise would fill the weights.
    prior_per_noise: float = 0.135
    # The same where there may be no rows yet, so that an unlisted value or a new month gets no random push.
    spare_prior_per_noise: float = 5.0
    # ADMM's penalty, as a share of the rows' curvature. Less suits like sites, and more suits unlike ones.
    penalty: float = 0.4
    # Over-relaxation, from 0 (Douglas-Rachford) to 1 (Peaceman-Rachford, which need not converge).
    relaxation: float = 0.3
    # A site fits again when its summary is this many nats from agreeing with the shared model.
    tolerance: float = 0.05
    # Each fit of the same rows multiplies that, so a cluster comes to rest and noise is seldom drawn again.
    tolerance_growth: float = 1.15
    # While rows keep coming, they join a summary once they are this share of it, which bounds the work.
    growth: float = 0.1
    # Cycles with no new row, after which the rest join it too. Also the tests that untested rows get later.
    idle: int = 4
    # A change of this share of the cluster's rows is published at once, without waiting for a turn.
    newsworthy: float = 0.01
    # Cells that the solver iterates over. The other rows count through their gradient.
    solver_cells: int = 2_000_000
    # Bytes of rows in memory. Past this, older rows live on as a weighted sample.
    row_bytes: int = 125_000_000

    # Gossip

    # Summaries, and as many reports, that a whole cluster makes in a cycle: what gossip can spread.
    rate: float = 3.0
    # Bytes of records in one reply, times the number of sites. A reply may always fill a datagram.
    # In a large cluster it does no more, but a peer that is far behind gets all these bytes at once.
    budget: int = 400_000
    # Records that a digest lists. More finds gaps sooner, in larger messages.
    digest: int = 64
    # Cycles for which a peer goes on offering and asking after its last news.
    linger: int = 8
    # Sites that make a small cluster, whose rounds do not wait for the cycle, and speak for a larger one.
    quorum: int = 10
    # Seconds that a summary outlives its site, which may be the only one with some class.
    ttl: float = 90 * 86_400.0

    # Drift and accidents

    # Nats of evidence for a changed rule that make a site test its rows for conflict.
    alarm: float = 12.0
    # The cluster starts anew at this many nats more than the logarithm of the rows that it would drop.
    alarm_margin: float = 3.5
    # The most of that evidence that one site can give. Below 1, so sites decide, not their row counts.
    vote: float = 0.6
    # Cycles for which a silent site still counts as getting labels, unless its own gaps are longer.
    patience: int = 100
    # Nats of evidence that the model lags, past which the oldest rows go.
    lag_alarm: float = 5.0
    # The share of the rows that each further nat drops. More follows faster, with fewer rows.
    forgetting: float = 0.2
    # The most that goes at once, since the reports of the result take a while to come.
    most_forgotten: float = 0.4
    # Rows of a smaller class that stay, whatever the drift, for each unit of the variance of all noise.
    rows_per_noise: float = 12.0

    # Serving

    # The relative change of the shared weights after which a site tests them on its own rows again.
    retest: float = 0.1
    # Extra log loss there, as a share of the labels' entropy, at which it keeps the model that it has.
    clearly_worse: float = 0.15
    # Rows that a test looks at, and cells that a site's own model is fitted to.
    test_rows: int = 512
    site_cells: int = 400_000

    @property
    def large(self) -> float:
        """Peers, past which all of an average site's rows are far from newsworthy."""
        return 2 / self.newsworthy
