"""One description of an experiment, for the simulator and the testbed alike."""

from peer.scenario.faults import FAULTS, Churn, Faults
from peer.scenario.reference import ReferenceLearner, reference_for
from peer.scenario.settings import STREAMS, Scenario, load_scenario
from peer.scenario.workload import Rows, Workload

__all__ = [
    "FAULTS",
    "STREAMS",
    "Churn",
    "Faults",
    "ReferenceLearner",
    "Rows",
    "Scenario",
    "Workload",
    "load_scenario",
    "reference_for",
]
