"""A quick, fixed set of the simulation's seeds. `./dev simulate` runs any others."""

import re
import subprocess

from harness.ctl import PROGRAMS


def simulate(*flags):
    done = subprocess.run(
        [PROGRAMS / "simulation", *map(str, flags)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
    return done.stdout


def test_the_promises_hold():
    jobs, succeeded = re.search(r"(\d+) jobs, (\d+) succeeded", simulate("--count", 3000)).groups()
    # Otherwise the faults have drowned the work, or missed it.
    assert 0.2 < int(succeeded) / int(jobs) < 0.8


def test_an_agent_that_crashes_behind_a_dead_connection_may_be_lost():
    trace = simulate("--seed", 7885, "--trace")
    assert re.search(r"host0's connection loses.*host0's agent crashes.*host0 is decl", trace, re.S)


def test_a_seed_replays_exactly_alone_or_among_others():
    traces = [simulate("--seed", seed, "--trace").splitlines()[:-1] for seed in (7, 8, 9)]
    assert traces[0] != traces[1]
    together = simulate("--seed", 7, "--count", 3, "--trace").splitlines()[:-1]
    assert together == [line for trace in traces for line in trace]
