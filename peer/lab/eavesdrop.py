"""What a member can work out about a peer's row from the payloads that it receives."""

import numpy as np

from peer.learning.evidence import layout_for
from peer.learning.model import Floats, outputs_for
from peer.learning.rescaling import Frame
from peer.protocol.challenger.message import Message
from peer.protocol.cluster import Cluster
from peer.protocol.method import Payload


def row_sums(cluster: Cluster, payload: Payload) -> Floats:
    """Every vector in a payload that is a weighted sum of rows, each with the sum of its weights last.

    These are the weights under the paper's methods. Under `challenger` they are each contender's b and
    the bias row of its precision, and the survey.
    """
    width, classes = cluster.schema.width, len(cluster.schema.classes)
    if cluster.method != "challenger":
        return np.frombuffer(payload[0][0], "<f4").astype(np.float64).reshape(outputs_for(classes), -1)
    layout = layout_for(width, classes)
    message = Message.unpack(payload, layout, Frame())
    sums = [] if message.survey is None else [message.survey[None, : width + 1]]
    for evidence in (message.champion, message.challenger):
        if evidence is not None:
            sums.append(layout.shifts(evidence))
            if not layout.wide:
                sums.append(layout.precisions(evidence)[:, -layout.terms :])
    return np.concatenate(sums)


def lone_row(sums: Floats) -> Floats:
    """The row that best explains these sums, if it is the only one in them: their least-squares ratio."""
    weights = sums[:, -1]
    return weights @ sums[:, :-1] / (weights @ weights)
