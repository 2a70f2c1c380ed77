"""Arguments go in as typed, and output comes back whole, live and in order."""

import json
import os
import pty
import re
import subprocess
from datetime import datetime

import pytest

from harness.waiting import WAIT_FOR_GO, wait_for

AWKWARD = ["I'm", "a b", '72"', "$HOME", "*", "", '{"lr": [1, 2]}', "é\n;"]
SHOW_ARGUMENTS = "import json, sys; print(json.dumps(sys.argv[1:]))"


def test_a_list_reaches_every_rank_byte_for_byte(ctl):
    ctl.run(["python3", "-c", SHOW_ARGUMENTS, *AWKWARD], hosts=2)
    for rank in range(4):
        assert json.loads(ctl("logs", "--rank", rank).stdout) == AWKWARD


@pytest.mark.parametrize("command", [["python3", "show.py"], "python3 show.py\n"])
def test_words_after_the_dashes_join_the_command(ctl, command):
    ctl.write("show.py", SHOW_ARGUMENTS)
    run = ctl("run", ctl.job_file(command, gpus=0), "--", *AWKWARD, "--help", b"\xff")
    assert json.loads(run.stdout) == [*AWKWARD, "--help", "\udcff"]


def test_yaml_lookalikes_stay_as_typed(ctl):
    words = ["ON", "no", "1e-5", "010", "3.10", "1:30", "~", "0x1F"]
    variables = "".join(f"  V{i}: {word}\n" for i, word in enumerate(words))
    show = "'echo $@ $V0 $V1 $V2 $V3 $V4 $V5 $V6 $V7'"
    text = f"gpus: 0\nenv:\n{variables}command: [sh, -c, {show}, sh, null, {', '.join(words)}]\n"
    assert ctl("run", ctl.write("job.yaml", text)).stdout.split() == ["null", *words, *words]


def test_lines_written_in_halves_come_out_whole_and_labelled(ctl):
    script = 'for i in $(seq 30); do printf "first$RANK-$i "; sleep 0.003; echo second$RANK; done'
    lines = ctl.run(script, hosts=2, ranks_per_host=4).stdout.splitlines()
    assert len(lines) == 8 * 30
    for rank in range(8):
        expected = [f"[rank {rank}] first{rank}-{i} second{rank}" for i in range(1, 31)]
        assert [line for line in lines if line.startswith(f"[rank {rank}]")] == expected
    tail = ctl("logs", "--tail", 11).stdout.splitlines()
    assert len(tail) == 11
    assert set(tail) <= set(lines)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_progress_bar_shows_live(ctl, ranks):
    script = rf"printf '\r10%%'; printf '\r20%%'; {WAIT_FOR_GO}; printf '\r100%%\n'"
    run = ctl.start("run", ctl.job_file(script, gpus=ranks))
    wait_for(lambda: run.stdout.count("20%") == ranks)
    ctl.write("go", "")
    assert run.wait() == 0
    assert ctl("logs", "--rank", 0).stdout == "\r10%\r20%\r100%\n"


def test_one_rank_prints_as_written(ctl):
    data = bytes(range(256)) * 20_000
    (ctl.work / "data").write_bytes(data)
    ctl("wait", ctl.submit("cat data", hosts=2))
    assert ctl("logs", "--rank", 3, text=False).stdout == data


@pytest.mark.isolated
def test_a_flood_loses_and_breaks_no_line(ctl):
    run = ctl.run("seq -f '%090.0f' 100000", hosts=2)
    by_rank = {f"[rank {rank}]": [] for rank in range(4)}
    for line in run.stdout.splitlines():
        label, number = line.rsplit(" ", 1)
        by_rank[label].append(int(number))
    assert all(numbers == list(range(1, 100_001)) for numbers in by_rank.values())


@pytest.fixture
def logged(ctl):
    ctl.run("seq -f out$RANK-%g 5; sleep 0.05; echo err$RANK >&2", hosts=2, setup="echo set up")
    return lambda *flags, **options: ctl("logs", *flags, **options)


def test_choosing_ranks_and_hosts(logged):
    def labels(*flags):
        return {line.split("]")[0][1:] for line in logged(*flags).stdout.splitlines()}

    assert logged("--rank", 2).stdout == "out2-1\nout2-2\nout2-3\nout2-4\nout2-5\nerr2\n"
    assert logged("--rank", 2).stderr == ""
    assert labels() == {"a", "b", "rank 0", "rank 1", "rank 2", "rank 3"}
    assert labels("--rank", "0-1,3") == {"rank 0", "rank 1", "rank 3"}
    assert labels("--host", "b") == {"b", "rank 2", "rank 3"}
    assert "has no rank 4; it has 0-3" in logged("--rank", 4, status=2).stderr
    assert "has no host 'c'; it has a, b" in logged("--host", "c", status=2).stderr
    assert "not like 2 or 0-3,8" in logged("--rank", "3-1", status=2).stderr
    assert "has no attempt 2; it has had 1 attempt" in logged("--attempt", 2, status=2).stderr
    assert logged("--attempt", 1).stdout == logged().stdout


def test_tail_and_grep(logged):
    assert logged("--rank", 1, "--tail", 2).stdout == "out1-5\nerr1\n"
    assert logged("--tail", 0).stdout == ""
    assert logged("--tail", 7).stdout.splitlines() == logged().stdout.splitlines()[-7:]
    assert logged("--tail", 1000).stdout == logged().stdout
    assert logged("--grep", "^out3-[24]").stdout == "[rank 3] out3-2\n[rank 3] out3-4\n"
    assert logged("--rank", 0, "--grep", "out", "--tail", 2).stdout == "out0-4\nout0-5\n"
    assert "--grep" in logged("--grep", "(", status=2).stderr


def test_timestamps_and_since(ctl):
    job = ctl.submit(f"echo early; {WAIT_FOR_GO}; echo late", gpus=0)
    ctl.wait_for_output(job, "early")
    between = datetime.now().astimezone()
    ctl.write("go", "")
    ctl("wait")
    stamped = [line.split() for line in ctl("logs", "--timestamps").stdout.splitlines()]
    assert [word for _, word in stamped] == ["early", "late"]
    assert datetime.fromisoformat(stamped[0][0]) <= between
    assert ctl("logs", "--since", between.isoformat()).stdout == "late\n"
    assert ctl("logs", "--since", "1h").stdout == "early\nlate\n"


def test_log_dir_writes_a_file_a_rank(ctl):
    job_file = ctl.job_file("echo from $RANK", hosts=2, name="../my run")
    assert ctl("run", job_file, "--log-dir", "live").stdout.count("from") == 4
    assert ctl("logs", "--log-dir", "later").stdout == ""
    for folder in ("live", "later"):
        files = sorted((ctl.work / folder).iterdir())
        assert [file.read_text() for file in files] == [f"from {rank}\n" for rank in range(4)]
        assert re.fullmatch(r"_\._my_run_1_\d{8}-\d{6}_rank2_b\.log", files[2].name)


def test_following_a_queued_job_waits_for_it(ctl):
    first = ctl.submit(WAIT_FOR_GO, hosts=["a"], ranks_per_host=1)
    follow = ctl.start("logs", "-f", ctl.submit("echo second", hosts=["a"], ranks_per_host=1))
    wait_for(lambda: f"2 GPUs on a (in use by job {first})" in follow.stderr)
    ctl.write("go", "")
    assert (follow.wait(), follow.stdout) == (0, "second\n")


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_only_on_a_terminal(ctl, env, coloured):
    assert "\033" not in ctl("hosts").stdout
    terminal, screen = pty.openpty()
    subprocess.run(ctl.command("hosts"), stdout=screen, env=ctl.env | env, check=True)
    assert (b"\033[" in os.read(terminal, 4096)) == coloured
    os.close(terminal)
    os.close(screen)
