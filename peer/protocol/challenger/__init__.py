"""The default method: sites gossip summaries of their rows, and each solves for the pooled model.

docs/challenger.md has the equations. These hold, and are tested as properties:

1. Peers that hold the same summaries hold the same shared model, with the same version.
2. With no drift, that model does not depend on the order, pace or site of the rows, beyond noise.
3. With no new rows the cluster comes to rest. Reading a model changes nothing.
4. What a site sends changes only by `min_rows` rows or more at a time.
5. A site uses its own rows at once, in a model that it never sends.
"""

from peer.protocol.challenger.config import Config
from peer.protocol.challenger.method import Challenger

__all__ = ["Challenger", "Config"]
