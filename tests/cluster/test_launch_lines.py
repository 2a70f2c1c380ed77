"""What workers get from a pasted line. tests/frameworks compares that with the real launchers."""

import json

import pytest

SHOW_PLACE = """import os
print(*(os.getenv(name) for name in ("CUDA_VISIBLE_DEVICES", "RANK", "LOCAL_RANK", "WORLD_SIZE")))
"""


@pytest.fixture
def run(ctl):
    """Muster never runs these two programs. It only looks for their Python, and swift's modules."""
    for name in ("swift", "deepspeed"):
        ctl.write(f"bin/{name}", "#!/usr/bin/env python3\n", 0o755)
    ctl.write("site/swift/__init__.py", "")
    ctl.write("site/swift/cli/sft.py", SHOW_PLACE)
    ctl.env |= {"PATH": f"{ctl.work}/bin:{ctl.env['PATH']}", "PYTHONPATH": f"{ctl.work}/site"}
    return lambda line, **keys: ctl.run(line, launcher="auto", **keys)


def test_swift_with_no_counts_is_one_process_that_sees_all_its_gpus(ctl, run):
    assert run("swift sft --model x").stdout == "0,1 None None None\n"
    assert run("CUDA_VISIBLE_DEVICES=1,0 swift sft").stdout == "1,0 None None None\n"
    assert "[rank 1] 0,1 1 1 2\n" in run("NPROC_PER_NODE=2 swift sft").stdout
    ctl.write("counts.sh", "export NPROC_PER_NODE=2")
    refusal = run("swift sft", setup=". counts.sh", status=125).stderr
    assert "use the keys hosts and ranks_per_host" in refusal


def test_a_variable_before_the_launcher_may_use_an_earlier_one(ctl, run):
    ctl.write("t.py", "import os; print(os.environ['OUT'])")
    assert run("RUN=3 OUT=runs/$RUN deepspeed t.py", gpus=1).stdout == "runs/3\n"


def test_a_rerun_of_one_swift_process_with_more_ranks_makes_a_world(ctl, run):
    run("swift sft")
    ctl("wait", ctl("rerun", "--set", "ranks_per_host=2").stdout.strip())
    assert ctl("logs", "--rank", 1).stdout == "0,1 1 1 2\n"


def test_the_single_launcher_runs_one_process_that_sees_all_its_gpus(ctl):
    ctl.write("t.py", SHOW_PLACE)
    assert ctl.run("python3 t.py", launcher="single").stdout == "0,1 None None None\n"
    ctl.run("CUDA_VISIBLE_DEVICES=1 python3 t.py", launcher="single")
    assert ctl.status()["hosts"][0]["gpu_ids"] == ["1"]
    for keys in ({"hosts": 2}, {"ranks_per_host": 2}):
        refusal = ctl.run("python3 t.py", launcher="single", status=125, **keys).stderr
        assert "'launcher: single' contradicts the job's" in refusal


def deepspeed_env(ctl, run, flags="--num_nodes 2"):
    ctl.write("t.py", "import json, os; print(json.dumps(dict(os.environ)))")
    run(f"deepspeed {flags} t.py", gpus=0, env={"HOME": ctl.folder, "BASE": "/base"})
    return json.loads(ctl("logs", "--rank", 0).stdout)


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_deepspeeds_file_is_expanded_as_in_double_quotes(ctl, run, start, line_end):
    lines = {
        "A=$BASE/a": "/base/a",
        'B="${A}/b"': "/base/a/b",
        " C = two  words; * ": "two  words; *",
        'D="two words"': "two words",
        "E='$BASE'": "'/base'",
        "F=~/\\$BASE=1": "~/$BASE=1",
        "export G=$(echo ran)": "ran",
        "H=": "",
    }
    ctl.write(".deepspeed_env", start + line_end.join([*lines, "", "# I=no"]))
    env = deepspeed_env(ctl, run)
    assert [env.get(name) for name in "ABCDEFGHI"] == [*lines.values(), None]


def test_deepspeeds_later_file_replaces_a_line_before_it_is_expanded(ctl, run):
    ctl.write("../.deepspeed_env", "BASE=$BASE:home\nA=home\n")
    ctl.write(".deepspeed_env", "BASE=$BASE:work\n")
    env = deepspeed_env(ctl, run, "--force_multi")
    assert (env["BASE"], env["A"]) == ("/base:work", "home")
    assert deepspeed_env(ctl, run, "")["BASE"] == "/base"
    ctl.env["DS_ENV_FILE"] = str(ctl.write("other.env", "BASE=$BASE:other"))
    assert deepspeed_env(ctl, run)["BASE"] == "/base:other"


@pytest.mark.parametrize(
    ("line", "said"),
    [("B", "expected NAME=VALUE"), ('B=it"s', "bash cannot expand the value of B")],
)
def test_a_bad_line_in_deepspeeds_file_is_named(ctl, run, line, said):
    ctl.write(".deepspeed_env", f"A=1\n{line}\n")
    ctl.write("t.py", "")
    refusal = run("deepspeed t.py", hosts=2, env={"HOME": ctl.folder}, status=125).stderr
    assert f"./.deepspeed_env:2: {said}" in refusal
