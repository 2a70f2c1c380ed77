"""A shell script or a command in place of a job file, and output whose ranks change."""

import shutil
import subprocess

import pytest

from harness.ctl import ROOT
from harness.waiting import WAIT_FOR_GO, wait_for

WHERE = """#!/bin/bash -e
here() { echo "${BASH_SOURCE[0]}"; }
. "$(dirname "$BASH_SOURCE")/lib.sh"
echo "$0 $(here) $LIB $LR [$1] $(basename "$PWD") line $LINENO"
false
echo unreached
"""


def lines_of(done):
    return sorted(done.stdout.splitlines())


@pytest.mark.parametrize(
    ("line_end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_a_script_runs_as_bash_would_run_it_however_it_was_saved(ctl, line_end, encoding):
    ctl.write("scripts/lib.sh", "LIB=found")
    (ctl.work / "scripts/go.sh").write_text(WHERE, encoding=encoding, newline=line_end)
    done = ctl("run", "scripts/go.sh", "--", "a b", env={"LR": "0.1"}, status=1)
    assert done.stdout == "[a] scripts/go.sh scripts/go.sh found 0.1 [a b] work line 4\n"
    assert "Full output: ctl logs 1 --host a" in done.stderr
    assert ctl.status()["name"] == "go"


def test_an_upload_runs_a_script_that_git_ignores_or_that_lies_elsewhere(ctl):
    subprocess.run(["git", "init", "-q", ctl.work], check=True)
    ctl.write(".gitignore", "mine/\n")
    ctl.write("mine/secret", "")
    upload = ["--set", "upload=true", "--set", f"upload_to={ctl.folder}/uploads"]
    inside = ctl.write("mine/go.sh", 'echo "$0" mine/*')
    assert ctl("run", inside, *upload).stdout == "[a] mine/go.sh mine/go.sh\n"
    outside = ctl.write("../far.sh", 'dirname "$PWD"')
    assert ctl("run", outside, *upload).stdout == f"[a] {ctl.folder}/uploads\n"


def test_a_batch_script_runs_once_with_its_own_counts(ctl):
    ctl.write(
        "x.sbatch",
        "#!/bin/bash\n#SBATCH -N 2 --gres=gpu:1 -c 6 -p gpu -J tuned\n"
        'echo "$SLURM_JOB_NAME $SLURM_NNODES $SLURM_CPUS_PER_TASK $CUDA_VISIBLE_DEVICES"\n',
    )
    done = ctl("run", "x.sbatch")
    assert done.stdout == "[a] tuned 2 6 0\n"
    assert done.stderr.count("have no effect here: --partition\n") == 1
    shown = ctl("submit", "x.sbatch", "--dry-run").stdout
    assert "head: the command runs once on the first host" in shown
    assert shown.count("bash x.sbatch") == 1
    assert "0 failures" in ctl("check", "x.sbatch").stdout
    assert "0 failures" in ctl("check", "--", "srun", "hostname").stdout


def test_a_dry_run_hides_what_a_script_takes_from_the_shell(ctl):
    ctl.write("go.sh", "echo $WORD")
    shown = ctl("submit", "go.sh", "--dry-run", env={"WORD": "hush"}).stdout
    assert "WORD=(hidden)" in shown
    assert "hush" not in shown


def test_a_command_needs_no_file(ctl):
    two = ["--set", "ranks_per_host=2"]
    assert lines_of(ctl("run", *two, "--", "echo $RANK")) == ["[rank 0] 0", "[rank 1] 1"]
    assert ctl("run", "--set", "gpus=0", "--", "echo", "$RANK").stdout == "$RANK\n"
    tasks = ctl("run", "--set", "hosts=2", "--", "srun", "-n", 2, "printenv", "SLURM_PROCID")
    assert lines_of(tasks) == ["[a] 0", "[b] 1"]
    assert "words after --" in ctl("run", "go.sh", "extra", status=2).stderr


def launch(ctl, ranks, wish=""):
    """Returns a line that starts so many ranks on each host."""
    shutil.copy(ROOT / "tests/harness/tiny_launcher.py", ctl.work)
    say = """sh -c 'echo "$RANK of $WORLD_SIZE"'"""
    return f"python3 -S tiny_launcher.py ranks_per_host={ranks} {wish} -- {say}\n"


def files_in(folder):
    return {path.name.split("_", 3)[3]: path.read_text() for path in folder.iterdir()}


def test_followers_take_in_the_ranks_of_each_launch(ctl):
    ctl.write("go.sh", f"echo first\n{WAIT_FOR_GO}\n" + launch(ctl, 3) + launch(ctl, 2))
    run = ctl.start("run", "go.sh", "--set", "hosts=[a,b]", "--set", "gpus=0", "--log-dir", "live")
    wait_for(lambda: run.stdout.count("first") == 2)
    assert "has no rank 5" in ctl("logs", "--rank", 5, status=2).stderr
    fifth, absent = (ctl.start("logs", "-f", "--rank", rank) for rank in (5, 6))
    late = ctl.start("logs", "-f", "--tail", 1)
    wait_for(lambda: "Waiting" in fifth.stderr and "Waiting" in absent.stderr and late.stdout)
    ctl.write("go", "")
    assert [started.wait() for started in (run, fifth, absent, late)] == [0, 0, 2, 0]

    ranks = sorted(f"[rank {rank}] {rank} of {size}" for size in (6, 4) for rank in range(size))
    assert lines_of(run) == lines_of(ctl("logs")) == ["[a] first", "[b] first", *ranks]
    assert lines_of(late)[1:] == ranks
    assert fifth.stdout == "5 of 6\n"
    assert "has no rank 6; it has 0-5\n" in absent.stderr
    ctl("logs", "--log-dir", "after")
    files = files_in(ctl.work / "live")
    assert files == files_in(ctl.work / "after")
    assert (len(files), files["rank2_b.log"]) == (8, "2 of 6\n2 of 4\n")


def test_a_lone_rank_is_labelled_once_it_has_company(ctl):
    ctl.write("go.sh", launch(ctl, 1) + f"{WAIT_FOR_GO}\n" + launch(ctl, 2))
    run = ctl.start("run", "go.sh", "--set", "gpus=0")
    wait_for(lambda: run.stdout == "0 of 1\n")
    ctl.write("go", "")
    assert run.wait() == 0
    assert lines_of(run) == ["0 of 1", "[rank 0] 0 of 2", "[rank 1] 1 of 2"]


def test_run_shows_each_warning_once(ctl):
    for script in (launch(ctl, 2, "hosts=1"), "true"):
        said = ctl("run", ctl.write("go.sh", script), "--set", "hosts=2").stderr
        (warning,) = ctl.status()["warnings"]
        assert said.count(warning) == 1
