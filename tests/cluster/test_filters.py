"""Output that passes through a filter, such as `tee`, arrives whole or says that it did not."""

import pytest

from harness.waiting import WAIT_FOR_GO

pytestmark = pytest.mark.isolated

SLOW = 'while read -r line; do sleep 0.1; echo "$line"; done'
MARK = "[muster: the end of this output may be missing]\n"


@pytest.mark.parametrize("status", [0, 3])
def test_a_slow_filter_passes_on_all_that_a_rank_wrote(ctl, status):
    script = f"exec > >({SLOW}); sleep 600 & seq 10; exit {status}"
    run = ctl.run(script, status, gpus=0, failure_grace="10m")
    assert run.stdout.split() == [str(number) for number in range(1, 11)]


def test_after_a_success_a_filter_gets_longer_than_the_grace(ctl):
    run = ctl.run("exec > >(sleep 1; sort); echo b; echo a", gpus=0, failure_grace=0)
    assert run.stdout == "a\nb\n"


def test_a_traceback_that_comes_late_through_a_filter_is_the_verdict(ctl):
    ctl.write("train.py", "1 / 0")
    ctl.run(
        f"exec 2> >({SLOW.replace('read', 'IFS= read')}); python3 train.py",
        1,
        gpus=0,
        failure_grace="10m",
    )
    assert "raised ZeroDivisionError" in ctl.status()["cause"]["message"]


def test_a_rank_that_is_stopped_can_still_write_through_tee(ctl):
    ctl.write(
        "train.py",
        """import signal, time
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.2), print("saved"), exit()))
print("ready", flush=True); time.sleep(600)
""",
    )
    job = ctl.submit("yes | python3 train.py | tee log", gpus=0, stop_grace="10m")
    ctl.wait_for_output(job, "ready")
    ctl("cancel")
    assert ctl("logs").stdout == (ctl.work / "log").read_text() == "ready\nsaved\n"


@pytest.mark.parametrize("stubborn", ["", "trap '' TERM;"])
def test_a_filter_that_outlasts_its_time_leaves_a_mark(cluster, ctl, stubborn):
    script = f"exec > >({stubborn} printf half; touch go; sleep 600); {WAIT_FOR_GO}; seq 10; exit 3"
    assert ctl.run(script, 3, gpus=0, failure_grace="1s").stdout.startswith("half\n")
    assert ctl("logs", "--rank", 0).stdout.endswith(MARK)
    assert cluster.job_processes() == []


def test_a_job_that_is_killed_at_once_says_that_its_filter_was_too(ctl):
    job = ctl.submit("exec > >(cat); echo up; sleep 600", gpus=0)
    ctl.wait_for_output(job, "up")
    ctl("cancel", "--now")
    assert ctl("logs", "--rank", 0).stdout == "up\n" + MARK
