"""`launcher: head` with the real launchers, on hosts that are network namespaces."""

import re

import pytest

from harness.frameworks import assert_trained_as_one, at_home

# It joins a world from torchrun's variables or from Slurm's, and sums one number a rank.
WORKER = """
import os
import torch
import torch.distributed as dist

env = os.environ
rank = int(env.get("RANK") or env["SLURM_PROCID"])
size = int(env["WORLD_SIZE"] if "RANK" in env else env["SLURM_NTASKS"])
dist.init_process_group("gloo", rank=rank, world_size=size)
total = torch.tensor([rank + 1.0])
dist.all_reduce(total)
print(f"worker {rank} of {size} on {env['MUSTER_HOST']}: checksum {total.item():.1f}")
dist.destroy_process_group()
"""

MPI_WORKER = """
import os
import sys
from mpi4py import MPI

world = MPI.COMM_WORLD
total = world.allreduce(world.rank + 1)
env = os.environ
sys.stdout.write(f"mpi {world.rank} on {env['MUSTER_HOST']}: {total} {env.get('MINE')}\\n")
sys.exit(3 if world.rank == 3 and "fail" in sys.argv else 0)
"""


def run_script(ctl, script, *settings, status=0):
    ctl.write("train.py", WORKER)
    ctl.write("train.sh", script)
    flags = [word for setting in settings for word in ("--set", setting)]
    return ctl("run", "train.sh", *flags, *at_home(ctl), status=status)


def assert_workers_were_ranks(ctl, output, count):
    assert_trained_as_one(output, count)
    hosts = [rank["host"] for rank in ctl.status()["ranks"]]
    assert hosts == sorted(["h1", "h2"] * (count // 2))
    for rank, host in enumerate(hosts):
        assert f"[rank {rank}] worker {rank} of {count} on {host}:" in output


@pytest.mark.ci
def test_an_sbatch_script_that_runs_torchrun(hosts):
    ctl = hosts("h1", "h2")
    script = """#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
nodes=($(scontrol show hostnames $SLURM_JOB_NODELIST))
head=$(srun --nodes=1 --ntasks=1 -w ${nodes[0]} hostname -I)
srun torchrun --nnodes $SLURM_NNODES --nproc_per_node 2 --rdzv_id $SLURM_JOB_ID \\
    --rdzv_backend c10d --rdzv_endpoint ${head% *}:29500 train.py 2>&1 | tee train.log
"""
    assert_workers_were_ranks(ctl, run_script(ctl, script, "ranks_per_host=2").stdout, 4)
    assert_trained_as_one((ctl.work / "train.log").read_text(), 4)


def test_an_sbatch_script_that_runs_python(hosts):
    ctl = hosts("h1", "h2")
    script = """#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
export MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export MASTER_PORT=12802
srun --cpu_bind=v --output=%j.out python train.py
"""
    assert_workers_were_ranks(ctl, run_script(ctl, script).stdout, 4)
    assert_trained_as_one((ctl.work / "1.out").read_text(), 4)


def test_a_loop_that_starts_accelerate_over_ssh(hosts):
    ctl = hosts("h1", "h2")
    ctl.write(
        "accelerate.yaml",
        "compute_environment: LOCAL_MACHINE\ndistributed_type: MULTI_GPU\nuse_cpu: false\n",
    )
    script = """#!/bin/bash
i=0
for host in h1 h2; do
    ssh -o StrictHostKeyChecking=no $host "cd $PWD && accelerate launch \\
        --config_file accelerate.yaml --num_machines 2 --num_processes 2 --machine_rank $i \\
        --main_process_ip h1 --main_process_port 29500 train.py" >$host.log 2>&1 &
    i=$((i + 1))
done
wait
"""
    done = run_script(ctl, script, "launcher=head", "hosts=h1 h2", "ranks_per_host=1")
    assert_workers_were_ranks(ctl, done.stdout, 2)
    assert "worker 1 of 2 on h2" in (ctl.work / "h2.log").read_text()


def test_deepspeed_over_pdsh(hosts):
    ctl = hosts("h1", "h2")
    script = """#!/bin/bash
srun hostname | sort | sed 's/$/ slots=1/' >hostfile
deepspeed --hostfile hostfile train.py
"""
    done = run_script(ctl, script, "launcher=head", "hosts=h1 h2", "ranks_per_host=1")
    assert_workers_were_ranks(ctl, done.stdout, 2)


def test_mpi4py_under_open_mpi(hosts, network):
    """Docker's bridge has the same address on each host, and must not be used."""
    docker = "ip link add docker0 type bridge; ip address add 172.17.0.1/16 dev docker0;"
    for name in ("h1", "h2"):
        network.add(name, f"eth-{name}", f"{docker} ip link set docker0 up")
    ctl = hosts("h1", "h2")
    ctl.write("mpi.py", MPI_WORKER)
    settings = ["launcher=head", "hosts=h1 h2", "ranks_per_host=2"]
    mpirun = "mpirun --allow-run-as-root --bind-to none"

    def workers(script, status=0):
        done = run_script(ctl, f"#!/bin/bash\n{script}\n", *settings, status=status)
        return sorted(re.findall(r"mpi (\d on .*)", done.stdout)), done.stderr

    found, _ = workers(f"export MINE=set; {mpirun} /usr/bin/python3 mpi.py")
    assert found == [f"{rank} on h{rank // 2 + 1}: 10 set" for rank in range(4)]

    ctl.write("own-hosts", "h2 slots=2\n")
    for folder in ("", "/usr/bin/"):
        found, _ = workers(f"{folder}{mpirun} --hostfile own-hosts -np 2 /usr/bin/python3 mpi.py")
        assert found == ["0 on h2: 3 None", "1 on h2: 3 None"]

    by_path = f"/usr/bin/{mpirun} --mca btl_tcp_if_exclude lo,docker0 -np 4"
    found, _ = workers(f"{by_path} /usr/bin/python3 mpi.py")
    assert found == [f"{rank} on h{rank // 2 + 1}: 10 None" for rank in range(4)]

    _, errors = workers(f"{mpirun} /usr/bin/python3 mpi.py fail | tee log; exit 0", status=1)
    assert "mpirun exited with status 3" in errors

    # The Slurm variables of a script that runs on every host offer only one slot.
    settings = ["launcher=script", "hosts=h2", "ranks_per_host=2"]
    found, _ = workers(f"{mpirun} -np 2 /usr/bin/python3 mpi.py")
    assert found == ["0 on h2: 3 None", "1 on h2: 3 None"]


def test_the_ranks_of_a_launcher_die_with_its_step(hosts):
    ctl = hosts("h1", "h2")
    ctl.write("idle.py", "import time; open('up', 'a').write('.'); time.sleep(600)")
    script = """touch up; env srun torchrun --nnodes 2 --nproc_per_node 1 idle.py &
        until [ "$(cat up)" = .. ]; do sleep 0.1; done; kill -9 $!; sleep 600"""
    assert "SIGKILL" in run_script(ctl, script, "hosts=2", "launcher=head", status=137).stderr
