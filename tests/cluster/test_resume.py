"""The key `resume`. tests/unit/checkpoints_test.cc has the frameworks' layouts."""

import pytest

from harness.waiting import wait_for

SHOW = 'import os, sys; print(os.environ.get("MUSTER_CHECKPOINT"), sys.argv[1:])'
RESUME = {"from": "out/step-*", "args": ["--resume", "{}"], "complete": "done"}
LOADS = """import json, os, sys
def load_state(folder): return json.load(open(folder + "/state"))
state = load_state(sys.argv[2]) if sys.argv[1:] else None
open("loaded", "a").write(f"{state} ")
"""


def save(ctl, step, state=None, whole=True, folder="out"):
    ctl.write(f"{folder}/step-{step}/state", str(step) if state is None else state)
    if whole:
        ctl.write(f"{folder}/step-{step}/done", "")


@pytest.mark.parametrize(
    "command",
    [["python3", "show.py", "x"], "python3 show.py x | cat  # note", "cd . && python3 show.py x"],
    ids=["a list", "a pipe", "several commands"],
)
def test_the_newest_whole_checkpoint_joins_the_arguments(ctl, command):
    ctl.write("show.py", SHOW)
    assert ctl.run(command, gpus=1, resume=RESUME).stdout == "None ['x']\n"
    for step, whole in [(100, True), (90, True), (110, False)]:
        save(ctl, step, whole=whole)
    run = ctl.run(command, hosts=2, gpus=1, resume=RESUME)
    path = ctl.work / "out/step-100"
    assert run.stdout.count(f"{path} ['x', '--resume', '{path}']") == 2
    assert "resume passes over out/step-110: there is no done" in run.stderr
    assert "resumed    from out/step-100" in ctl("status").stdout


def test_a_checkpoints_name_stays_text(ctl):
    ctl.write("show.py", SHOW)
    name = "step-1 $(touch oops); 'x'"
    ctl.write(f"out/{name}/done", "")
    assert name in ctl.run("python3 show.py", gpus=1, resume=RESUME).stdout
    assert not (ctl.work / "oops").exists()


def test_a_pattern_may_lead_out_of_a_folder_that_is_a_link(ctl):
    save(ctl, 1, folder="real/out")
    (ctl.work / "real/code").mkdir()
    (ctl.work / "code").symlink_to("real/code")
    keys = {"gpus": 1, "workdir": "code"}
    resume = {"from": "../out/step-*", "complete": None, "args": None}
    assert ctl.run("cat $MUSTER_CHECKPOINT/state", resume=resume, **keys).stdout.strip() == "1"
    said = ctl.run("true", resume={"from": "out/step-*"}, **keys).stderr
    assert f"no checkpoint to resume from: looked for out/step-* from {ctl.work}/" in said


@pytest.mark.parametrize(("ahead", "behind"), ["ab", "ba"])
def test_hosts_with_disks_of_their_own_agree(ctl, ahead, behind):
    ctl.write("show.py", SHOW)
    for host, step in [("a", 1), ("b", 1), (ahead, 2)]:
        save(ctl, step, folder=f"{host}/out")
    keys = {"hosts": ["a", "b"], "gpus": 1, "setup": "cd $MUSTER_HOST", "resume": RESUME}
    assert ctl.run("python3 ../show.py", **keys).stdout.count("/out/step-1 [") == 2
    assert ctl.status()["warnings"] == [
        f"out/step-2 is missing or not whole on {behind}, so this attempt starts from out/step-1"
    ]


def test_one_that_cannot_be_loaded_gives_way_and_uses_no_restart(ctl):
    ctl.write("train.py", LOADS)
    save(ctl, 1)
    save(ctl, 2, state="{")
    ctl.run("python3 train.py", gpus=1, resume=RESUME)
    assert (ctl.work / "loaded").read_text() == "1 "
    status = ctl.status()
    assert [attempt["checkpoint"] for attempt in status["attempts"]] == ["out/step-2", "out/step-1"]
    assert status["warnings"][0].startswith("attempt 1 could not load out/step-2")


@pytest.mark.parametrize("count", [1, 5])
def test_a_job_that_can_load_none_fails_and_does_not_start_afresh(ctl, count):
    ctl.write("train.py", LOADS)
    for step in range(count):
        save(ctl, step, state="{")
    ctl.run("python3 train.py", 1, gpus=1, resume=RESUME)
    assert not (ctl.work / "loaded").exists()
    assert ctl.status()["attempt"] == min(count, 3)


def test_nor_does_one_whose_first_attempt_never_started(make_cluster):
    check = ["--health-check", "[ $MUSTER_HOST != a ]"]
    ctl = make_cluster().add_hosts("a", "b", gpus=1, flags=check).ctl
    ctl.write("train.py", LOADS)
    save(ctl, 1, state="{")
    ctl.run("python3 train.py", 1, resume=RESUME)
    assert ctl.status()["attempt"] == 2
    assert not (ctl.work / "loaded").exists()


def test_another_failure_keeps_the_checkpoint(ctl):
    ctl.write("train.py", LOADS + "assert os.environ['MUSTER_ATTEMPT'] == '2'")
    save(ctl, 1)
    save(ctl, 2)
    ctl.run("python3 train.py", gpus=1, restarts=1, resume=RESUME)
    assert (ctl.work / "loaded").read_text() == "2 2 "


def test_each_attempt_looks_again(ctl):
    script = """echo "from ${MUSTER_CHECKPOINT##*/}."; touch saved-$MUSTER_ATTEMPT.pt
                echo x >saved-$MUSTER_ATTEMPT.ckpt; sleep 600"""
    job = ctl.submit(script, gpus=1, restarts=1, resume={"from": "saved-*"})
    ctl.wait_for_output(job, "from .")
    wait_for(lambda: (file := ctl.work / "saved-1.ckpt").exists() and file.read_text())
    ctl("signal", "KILL")
    ctl.wait_for_output(job, "from saved-1.ckpt.")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("resume: out/*", "expected a map, such as {from:"),
        ("resume: {args: [x]}", "resume: 'from' is missing"),
        ("resume: {form: x}", "unknown key 'form'"),
        ("resume: {from: $OUT/x}", "would not be expanded"),
        ("resume: {from: x, args: --resume $CKPT}", "no shell reads these"),
        ("spares: 1", "spares: it takes effect only in a restart"),
        ("spares: 1\nrestarts: 1\nhosts: [a]", "give 'hosts' as a count"),
        ("spares: 1\nrestarts: 1\nhosts: 2", "can never have its spares: it needs 3 hosts"),
        ("min_hosts: 3\nrestarts: 1\nhosts: 2", "more than the job's 2 hosts"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(ctl, text, says):
    job = ctl.write("job.yaml", f"command: python3 a.py\n{text}\n")
    assert says in ctl("submit", job, status=1 if "never" in says else 2).stderr


def test_arguments_need_a_clear_place_and_may_be_written_in_several_ways(ctl):
    ctl.write("show.py", SHOW)
    save(ctl, 1)
    for first in ("python3 show.py", "cd . && python3 show.py", "./train.sh"):
        for last in ("echo done", "python3 eval.py"):
            refused = ctl.run(f"{first} && {last}", 125, gpus=1, resume=RESUME)
            assert 'write "$@" where' in refused.stderr
    assert "'--resume'" in ctl.run("A=1; cd . && python3 show.py", gpus=1, resume=RESUME).stdout
    for args in ("[--resume, {}]", '"--resume {}"'):
        text = 'command: python3 show.py "$@" && echo done\ngpus: 1\n'
        text += f"resume:\n  from: out/step-*/\n  args: {args}"
        run = ctl("run", ctl.write("job.yaml", text))
        assert run.stdout.endswith(f"['--resume', '{ctl.work}/out/step-1']\ndone\n")


def test_a_command_that_runs_as_a_script_gets_the_arguments_where_it_asks(ctl):
    ctl.write("show.py", SHOW)
    ctl.write("train.sh", 'python3 show.py "$@"')
    ctl.write("first.sh", "python3 show.py ${1-cfg}")
    ctl.write("activate", "[ $# = 0 ]")
    save(ctl, 1)
    for command, gets_them in [
        ('cd . && python3 show.py -c cfg "$@"; echo done', True),
        ('set -- --lr 1; python3 show.py "$@"', False),
        ("""true; bash -ec 'python3 show.py "$@"' _ --lr 1""", False),
        (". ./activate && python3 show.py", True),
        (". ./activate && python3 show.py --flow_shift $(echo 3 | awk '{print $1}')", True),
        ('N=$(python3 -c "print()"); python3 show.py $N "$@"', True),
        ("nice python3 show.py", True),
        ("bash train.sh", True),
        # Its own arguments mean something else.
        ("bash first.sh", False),
    ]:
        done = ctl.run(command, launcher="auto", resume=RESUME)
        output = done.stdout
        assert ("pass $MUSTER_CHECKPOINT" in done.stderr) == ("first.sh" in command)
        assert output.startswith("[a] ")
        assert ("'--resume'" in output) == gets_them
        assert ("--lr" in output) == ("--lr" in command)


def test_a_file_that_a_rank_sources_does_not_get_the_arguments(ctl):
    # Python must be the rank's own process, or no standby could take its place.
    ctl.write("show.py", SHOW + "; assert os.getsid(0) == os.getpid()")
    ctl.write("activate", "[ $# = 0 ]")
    save(ctl, 1)
    assert "'--resume'" in ctl.run(". ./activate && python3 show.py", gpus=1, resume=RESUME).stdout


def test_the_python_tasks_of_srun_get_the_arguments(ctl):
    ctl.write("show.py", SHOW)
    save(ctl, 1)
    script = "srun env A=1 python3 show.py --strategy deepspeed"
    assert "'--resume'" in ctl.run(script, launcher="head", resume=RESUME).stdout


def test_a_script_with_nothing_to_take_the_arguments_draws_a_warning(ctl):
    resume = ["--dry-run", "--set", "resume={from: out, args: [--resume]}"]
    for line, warns in [("python t.py", True), ("torchrun t.py", False), ("srun t", False)]:
        said = ctl("submit", ctl.write("train.sh", line), *resume).stderr
        assert ("pass $MUSTER_CHECKPOINT" in said) == warns
