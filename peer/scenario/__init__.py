"""One description of an experiment, for the simulator and the testbed alike."""

from peer.scenario.faults import FAULTS, Churn, Faults
from peer.scenario.settings import STREAMS, Scenario, load_scenario
from peer.scenario.workload import Rows, Workload
from peer.scenario.yardstick import Yardstick, yardstick_for

__all__ = [
    "FAULTS",
    "STREAMS",
    "Churn",
    "Faults",
    "Rows",
    "Scenario",
    "Workload",
    "Yardstick",
    "load_scenario",
    "yardstick_for",
]
