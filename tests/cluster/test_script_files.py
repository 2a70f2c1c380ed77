"""A shell script or a command in place of a job file, and output whose ranks change."""

import subprocess

import pytest

from harness.waiting import wait_for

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
    assert "words after --" in ctl("run", "go.sh", "extra", status=2).stderr
