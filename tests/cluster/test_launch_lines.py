"""What workers get from a pasted line. tests/frameworks compares that with the real launchers."""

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


def test_the_single_launcher_runs_one_process_that_sees_all_its_gpus(ctl):
    ctl.write("t.py", SHOW_PLACE)
    assert ctl.run("python3 t.py", launcher="single").stdout == "0,1 None None None\n"
    ctl.run("CUDA_VISIBLE_DEVICES=1 python3 t.py", launcher="single")
    assert ctl.status()["hosts"][0]["gpu_ids"] == ["1"]
    for keys in ({"hosts": 2}, {"ranks_per_host": 2}):
        refusal = ctl.run("python3 t.py", launcher="single", status=125, **keys).stderr
        assert "'launcher: single' contradicts the job's" in refusal
