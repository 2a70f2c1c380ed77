"""One run of each fault in the matrix. `./dev test matrix` runs many, with random victims."""

import pytest

from harness.faults import KINDS, make_bench, room_for, strike

SAYS = {
    "exception": "in meet_fault\n  ValueError: bad sample",
    "exception after destroy_process_group": "ValueError: bad sample",
    "segfault": "in meet_fault",
    "SIGKILL": "not by Muster",
    "kernel OOM kill": "Out of memory: Killed process",
    "early exit 0": "exited with status 0 before the others",
    "stuck data loader": "is in next(loader) at faulty.py",
    "skipped collective": "7 ranks wait in all_reduce at faulty.py",
    "SIGSTOP": "was stopped by a signal",
    "lost host": "stopped answering",
}


@pytest.mark.parametrize(("number", "fault"), list(enumerate(KINDS)))
def test_the_verdict_has_the_rank_and_the_kind(make_cluster, network, number, fault):
    cluster = make_bench(make_cluster, network)
    with room_for(cluster, fault):
        right, _, report = strike(cluster, fault, victim=(3 * number + 5) % 8, step=5)
    print(report)
    assert right
    assert SAYS[fault] in report
