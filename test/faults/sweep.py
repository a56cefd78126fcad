"""Repeats a scenario until every call that it leads to has had its turn to fail."""

import os

import pytest

from support.daemon import BINARY

# How often each site fails: the first time it is reached, the second, and so on.
ROUNDS = int(os.environ.get("FAULT_ROUNDS", "2"))
# Long enough to reach into the handling of the first failure.
SHORTAGE = 8


def sweep(box, scenario, shortage=0):
    """Returns the faults. The last trial has none, so the scenario has then worked in full."""
    faults = []
    box.plan.rounds, box.plan.shortage = 1 if shortage else ROUNDS, shortage
    while True:
        try:
            scenario(box)
        except Exception as failure:
            if fault := box.plan.fault():
                failure.add_note(f"In trial {box.trials}, {fault.describe(BINARY)}")
            raise
        if not (fault := box.plan.fault()):
            return faults
        fault.refused = bool(box.refusal)
        faults.append(fault)


def swept(*reaches, cold=False):
    """
    Makes a test of a scenario, which is a function with one `box.trial()`. `reaches` are calls,
    programs and libraries that must be among those that were hit. `cold` goes on with new daemons
    while that finds more, for what each does only once.
    """

    def decorate(scenario):
        @pytest.mark.root
        @pytest.mark.parametrize("shortage", [0, SHORTAGE], ids=["once", "shortage"])
        def test(box, shortage, record_property):
            faults = more = sweep(box, scenario, shortage)
            while cold and more:
                box.close()
                box.start()
                more = sweep(box, scenario, shortage)
                faults += more
            assert sum(fault.refused for fault in faults) >= 10, "the faults do not bite"
            record_property("faults", len(faults))
            hit = {name for fault in faults for name in fault.names()}
            assert hit >= ({"malloc"} if shortage else set(reaches))

        return test

    return decorate
