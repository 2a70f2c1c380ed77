"""`launcher: head`: the stand-ins for ssh, pdsh, srun, scontrol and mpirun."""

import random
import signal

import pytest

from harness.waiting import WAIT_FOR_GO, wait_for

pytestmark = pytest.mark.isolated


def keys(ctl, **more):
    return {"launcher": "head", "hosts": ["a", "b"], "env": {"HOME": ctl.folder}, **more}


def run(ctl, script, status=0, **more):
    return ctl.run(script, status=status, **keys(ctl, **more))


def read(ctl, name):
    return (ctl.work / name).read_text()


def test_ssh_runs_a_command_on_a_host_of_the_job(ctl):
    script = """export ONLY_HERE=1
        echo "got $(ssh -o BatchMode=yes $USER@b -p 22 'echo $MUSTER_HOST $PWD $ONLY_HERE')"
        ssh b echo straight to the log
        ssh b 'echo out; echo err >&2; exit 7' >out 2>err; echo "status $?"
        ssh b 'kill -9 $$'; echo "killed $?"
        echo 'echo from $MUSTER_HOST' | ssh b bash -s >fed
        echo kept | { ssh -n b cat; cat; } >unread
        echo "first $(ssh b yes | head -1)"
        echo "nested $(ssh b ssh a printenv MUSTER_HOST)" """
    assert sorted(run(ctl, script).stdout.splitlines()) == [
        "[a] first y",
        f"[a] got b {ctl.folder}",
        "[a] killed 137",
        "[a] nested a",
        "[a] status 7",
        "[b] straight to the log",
    ]
    files = [read(ctl, name) for name in ("out", "err", "fed", "unread")]
    assert files == ["out\n", "err\n", "from b\n", "kept\n"]


def test_a_session_carries_any_bytes_across_restarts_of_the_daemons(cluster, ctl):
    data = random.Random(1).randbytes(6 << 20)
    (ctl.work / "sent").write_bytes(data)
    script = f"""{{ head -c 1000000 sent; {WAIT_FOR_GO}; tail -c +1000001 sent; }} |
        ssh b "tee $PWD/there" >back"""
    job = ctl.submit(script, **keys(ctl))
    back = ctl.work / "back"
    wait_for(lambda: back.exists() and back.stat().st_size == 1000000)
    # What is sent to the stopped controller is lost with it.
    cluster.controller.send(signal.SIGSTOP)
    (ctl.work / "go").touch()
    cluster.agents["b"].stop()
    cluster.controller.restart()
    cluster.agents["b"].start()
    ctl.wait_for_state(job, "SUCCEEDED")
    assert back.read_bytes() == data
    assert (ctl.work / "there").read_bytes() == data


def test_a_command_outlives_its_ssh_but_not_its_srun(ctl):
    script = f"""await() {{ until eval "$1"; do sleep 0.02; done; }}
        ssh b "cd $PWD; touch up; "'{WAIT_FOR_GO}; echo went on; touch done' >unused &
        await '[ -e up ]'; kill $!; wait
        env srun -w b bash -c 'sleep 600 & echo $! >pid; wait' &
        await '[ -s pid ]'; kill -9 $!
        await '[ ! -e /proc/$(cat pid) ]'
        srun -w b bash -c 'trap "touch asked; exit" TERM; touch trapped; sleep 600 & wait' &
        await '[ -e trapped ]'; kill $!; await '[ -e asked ]'
        ssh -f b "cd $PWD; until [ -e returned ]; do sleep 0.02; done; touch go"; touch returned
        await '[ -e done ]'"""
    assert "[b] went on\n" in run(ctl, script).stdout


def test_what_a_stand_in_cannot_do_is_refused_by_name(ctl):
    refusals = {
        "ssh c true": "255 ssh: 'c' is not one of this job's hosts, which are a, b;",
        "ssh someone@b true": "255 ssh: this job reaches its hosts (a, b) only as ",
        "ssh -L 1:b:2 b true": "255 ssh: Muster's stand-in does not support '-L'",
        "pdsh -g all true": "1 pdsh: Muster's stand-in does not support the flag '-g'",
        "pdsh -w a,c true": "1 pdsh: 'c' is not one of this job's hosts",
        "srun -n1 no-such-program": "127 cannot find the program 'no-such-program'",
        "scontrol requeue 1": "1 scontrol: Muster's scontrol does not support 'requeue'",
    }
    run(ctl, "\n".join(f'e=$({c} 2>&1); echo "$? $e" >{i}' for i, c in enumerate(refusals)))
    for i, start in enumerate(refusals.values()):
        assert read(ctl, str(i)).startswith(start)
    assert any(text.startswith("ssh: 'c' is not one of") for text in ctl.status()["warnings"])


@pytest.mark.parametrize(
    ("command", "refusal"),
    [
        (
            "srun --container-image=x true",
            "srun: Muster's stand-in does not support the flag '--container-image'",
        ),
        ("srun -N3 true", "srun: the step needs 3 hosts, but only 2"),
        ("ssh c 'cd work; torchrun train.py'", "ssh: 'c' is not one of this job's hosts"),
    ],
)
def test_a_refused_start_fails_the_job_though_the_script_hides_it(ctl, command, refusal):
    assert refusal in run(ctl, f"{command} >log 2>&1 & wait; exit 0", status=1).stderr


def test_a_script_finds_the_settings_that_clear_and_pdcp_need(ctl):
    script = "set -e; clear >/dev/null; echo $PDSH_RCMD_TYPE $(printenv TERM)"
    assert run(ctl, script).stdout == "[a] ssh xterm\n"
    assert run(ctl, script, env={"TERM": "vt100"}).stdout == "[a] ssh vt100\n"


def test_pdsh_labels_what_it_sends_back_and_returns_the_worst_status(ctl):
    script = """pdsh -R ssh -w b,a 'echo %h %n $MUSTER_HOST; printf end' | sort >labelled
        printf 'a\\nb\\n' >hosts; WCOLL=hosts pdsh -N -x a echo %h >plain
        pdsh -f 1 -w a,b 'exit $((%n + 3))'; echo $? >statuses
        pdsh -S -w a,b 'exit $((%n + 3))'; echo $? >>statuses
        pdsh -S -u 1 -w b sleep 600; echo $? >>statuses
        pdsh -w b echo logged"""
    assert "[b] logged\n" in run(ctl, script).stdout
    assert read(ctl, "labelled") == "a: a 1 a\na: end\nb: b 0 b\nb: end\n"
    assert read(ctl, "plain") == "b\n"
    assert read(ctl, "statuses") == "0\n4\n254\n"


def test_srun_gives_tasks_the_scripts_variables_and_their_hosts_own(ctl):
    script = """mkdir sub; cd sub; export MINE=1 CUDA_VISIBLE_DEVICES=7
        export MASTER_ADDR=$(scontrol show hostnames $SLURM_JOB_NODELIST | tail -1)
        srun -l -n3 bash -c 'echo $SLURM_PROCID/$SLURM_NTASKS $SLURM_NODEID.$SLURM_LOCALID \
            $MUSTER_HOST $SET_UP $MINE $MASTER_ADDR $CUDA_VISIBLE_DEVICES ${PWD##*/}' | sort >../all
        cd ..
        srun -r1 -n2 --gpus-per-task=1 --export=NEW=2 -o step%s-%t \
            bash -c 'echo $MINE$NEW $CUDA_VISIBLE_DEVICES $SLURM_STEP_NODELIST'
        echo hello | srun cat >fed"""
    run(ctl, script, setup="export SET_UP=on-$MUSTER_HOST")
    assert read(ctl, "all").splitlines() == [
        "0: 0/3 0.0 a on-a 1 127.0.0.1 0,1 sub",
        "1: 1/3 0.1 a on-a 1 127.0.0.1 0,1 sub",
        "2: 2/3 1.0 b on-b 1 127.0.0.1 0,1 sub",
    ]
    assert [read(ctl, f"step1-{task}") for task in (0, 1)] == ["2 0 b\n", "2 1 b\n"]
    assert read(ctl, "fed") == "hello\nhello\n"


def test_a_failed_task_ends_its_step_and_the_script_decides(ctl):
    script = """srun bash -c '[ $SLURM_PROCID = 1 ] && exit 5; sleep 600'; echo "step $?" """
    done = run(ctl, script)
    assert "[a] step 5\n" in done.stdout
    assert "srun: error: b: task 1 exited with status 5" in done.stdout + done.stderr


def test_a_step_over_all_hosts_is_the_jobs_ranks(ctl):
    script = """srun --ntasks-per-node=2 bash -c 'echo task $SLURM_PROCID $MUSTER_RANK' | tee log
        srun -n4 --gpus-per-task=1 bash -c 'echo again $CUDA_VISIBLE_DEVICES'"""
    lines = [f"task {rank} {rank}" for rank in range(4)]
    assert sorted(run(ctl, script).stdout.splitlines()) == sorted(
        [f"[rank {rank}] {line}" for rank, line in enumerate(lines)]
        + [f"[rank {rank}] again {rank % 2}" for rank in range(4)]
    )
    assert sorted(read(ctl, "log").splitlines()) == lines


def test_a_step_beside_the_ranks_runs_as_plain_tasks(ctl):
    script = f"""srun -n4 bash -c 'touch up; [ $SLURM_NODEID = 1 ] || {WAIT_FOR_GO}' &
        until [ -e up ]; do sleep 0.02; done
        srun -n4 echo beside; touch go; wait"""
    assert sorted(run(ctl, script).stdout.splitlines()) == ["[a] beside"] * 2 + ["[b] beside"] * 2


def test_a_failed_rank_of_a_step_fails_the_job(cluster, ctl):
    script = "srun -n4 bash -c '[ $SLURM_PROCID = 3 ] && exit 9; sleep 600' | cat; exit 0"
    assert "rank 3 on b" in run(ctl, script, status=9).stderr
    assert cluster.job_processes() == []


def test_a_cancel_reaches_remote_commands_once_and_leaves_them_their_grace(cluster, ctl):
    task = """import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: os.write(1, f"stopping {sys.argv[1]}\\n".encode()))
os.write(1, b"up\\n")
while not os.path.exists("go"):
    time.sleep(0.02)
os.write(1, b"saved\\n")
"""
    ctl.write("task.py", task)
    script = """ssh b "cd $PWD; python3 task.py ssh | cat" &
        srun -w b bash -c 'python3 task.py srun; true'"""
    job = ctl.submit(script, **keys(ctl, stop_grace="10m"))
    ctl.wait_for_output(job, "up", 2)
    ctl.start("cancel", job)
    ctl.wait_for_output(job, "stopping", 2)
    (ctl.work / "go").touch()
    ctl.wait_for_state(job, "CANCELLED")
    log = ctl("logs", job).stdout
    assert [log.count(text) for text in ("stopping ssh", "stopping srun", "saved")] == [1, 1, 2]
    assert cluster.job_processes() == []


def test_a_script_that_runs_on_every_host_is_told_to_use_head(ctl):
    for command in ("srun true", "ssh b true", "pdsh -w a true", "mpirun true"):
        done = run(ctl, f"{command}; exit 0", status=1, launcher="script")
        assert "set `launcher: head`" in done.stderr

    ctl.write("tools/ssh", '#!/bin/sh\necho "the real ssh: $*"\n', 0o755)
    script = """scontrol show hostnames; srun -n1 echo step
        PATH=$PWD/tools ssh -L 1:x:2 elsewhere true"""
    assert run(ctl, script, launcher="script", hosts=["b"]).stdout.splitlines() == [
        "[b] b",
        "[b] step",
        "[b] the real ssh: -L 1:x:2 elsewhere true",
    ]


def test_the_stand_ins_work_for_a_user_other_than_the_agents(cluster, other_user):
    user = cluster.ctl_of(other_user)
    user.write("tools/mpirun", "#!/bin/sh\n/bin/cat $OMPI_MCA_orte_default_hostfile", 0o755)
    script = "{ ssh b id -un; srun -w b id -un; PATH=$PWD/tools mpirun x; } | xargs"
    assert run(user, script).stdout == f"[a] {other_user} {other_user} a slots=2 b slots=2\n"


def test_a_failed_or_missing_mpirun_fails_the_job(ctl):
    ctl.write("tools/mpirun", "#!/bin/sh\n/bin/cat $OMPI_MCA_orte_default_hostfile; exit 3", 0o755)
    done = run(ctl, "PATH=$PWD/tools mpirun x | tee hosts; exit 0", status=1)
    assert "mpirun exited with status 3" in done.stderr
    assert "[a] b slots=2\n" in done.stdout
    done = run(ctl, "PATH=$PWD/tools mpiexec x; exit 0", status=1)
    assert "Muster runs the real mpiexec for this, but a has none on PATH=" in done.stderr


def test_a_monitor_in_the_background_can_be_told_from_the_training(ctl):
    ctl.write("watch.py", f"import os; os.system('touch $MUSTER_HOST; {WAIT_FOR_GO}')")
    script = """srun python3 watch.py &
        until [ -e a ] && [ -e b ]; do sleep 0.02; done
        srun -n4 python3 -c 'print(1)'; touch go; wait; rm a b go"""
    assert "put MUSTER_TAKEOVER=0 before it" in run(ctl, script).stderr
    run(ctl, f"MUSTER_TAKEOVER=0 {script}")
    assert (ctl("logs", "--rank", 3).stdout, ctl.status()["warnings"]) == ("1\n", [])


def test_the_lines_of_ranks_come_back_whole(ctl):
    halves = 'printf "$SLURM_PROCID:"; touch said$SLURM_PROCID'
    all_said = "until [ $(ls said* | wc -l) = 4 ]; do sleep 0.02; done"
    run(ctl, f"srun -n4 bash -c '{halves}; {all_said}; echo ok' >out; srun -n4 printf x >unended")
    assert sorted(read(ctl, "out").splitlines()) == [f"{rank}:ok" for rank in range(4)]
    assert read(ctl, "unended") == "xxxx"


def test_work_that_ssh_leaves_on_the_first_host_is_waited_for_too(ctl):
    work = f"nohup bash -c '{WAIT_FOR_GO}; touch done' >/dev/null 2>&1 &"
    ctl.write("start.sh", work)
    # By then the script's own orphan would count as a daemon.
    job = ctl.submit('ssh a "cd $PWD; . start.sh"; sleep 6.5', **keys(ctl))
    wait_for(lambda: "the job waits for process" in ctl("logs", job).stderr)
    ctl.write("go", "")
    ctl("wait", job)
    assert (ctl.work / "done").exists()


def test_mpirun_leaves_the_network_to_its_configuration_file(ctl):
    ctl.write("mpi/bin/mpirun", "#!/bin/sh\n/usr/bin/env", 0o755)
    ctl.write("mpi/etc/openmpi-mca-params.conf", "#oob_tcp_if_exclude=x\nbtl_tcp_if_exclude = lo")
    printed = run(
        ctl, "MUSTER_HOST_ADDRESSES=127.0.0.1,127.0.0.2 PATH=$PWD/mpi/bin mpirun x"
    ).stdout
    assert "OMPI_MCA_oob_tcp_if_include" in printed
    assert "OMPI_MCA_btl_tcp_if_include" not in printed


def test_a_step_starts_in_each_hosts_own_working_folder(ctl):
    script = """cd sub; srun -n4 sh -c 'echo ${PWD#$HOME/}' | sort -u >../../ranks
        srun -w b pwd >../../task; cd /; srun -w b pwd"""
    done = run(ctl, script, setup="mkdir -p on-$MUSTER_HOST/sub; cd on-$MUSTER_HOST")
    assert [line.split("/")[-2] for line in read(ctl, "ranks").splitlines()] == ["on-a", "on-b"]
    assert read(ctl, "task") == f"{ctl.work}/on-b/sub\n"
    assert "[b] /\n" in done.stdout


def test_steps_that_share_gpus_draw_a_warning(ctl):
    script = f"""srun -w a --gres=gpu:1 bash -c 'touch up; {WAIT_FOR_GO}' &
        until [ -e up ]; do sleep 0.02; done
        srun -w b --gres=gpu:1 true; srun -w a --gres=gpu:1 --overlap true; srun -w a true
        [ -z "$SHARE" ] || srun -N1 -n3 --gpus-per-task=1 true
        touch go; wait; rm go up; srun -w a --exclusive true"""
    run(ctl, script)
    assert ctl.status()["warnings"] == []
    run(ctl, script, env={"SHARE": 1})
    too_many, at_once = ctl.status()["warnings"]
    assert "ask for 3 GPUs on a host that has 2" in too_many
    assert "steps that run at once on a share its GPUs" in at_once


def test_output_that_a_file_did_not_take_fails_the_step(ctl):
    done = run(ctl, "srun -w b -o /dev/full echo lost", status=1)
    assert "output for /dev/full is lost" in done.stderr
    assert "No space left on device" in done.stderr


def test_a_host_may_be_excluded_by_its_hostname_and_be_its_own_master(make_cluster, network):
    ctl = make_cluster(network=network).add_hosts("a", "b").ctl
    network.machines["b"].shell("hostname other-name")
    script = """srun -x other-name,unknown printenv MUSTER_HOST >srun
        pdsh -N -x other-name printenv MUSTER_HOST >pdsh
        MASTER_ADDR=localhost srun -w b printenv MASTER_ADDR >master"""
    run(ctl, script)
    assert [read(ctl, name) for name in ("srun", "pdsh")] == ["a\n", "a\n"]
    assert read(ctl, "master") == network.machines["b"].address + "\n"


def test_rays_nodes_do_not_outlast_the_script_that_left_them(cluster, ctl):
    ctl.write("tools/ray", "#!/bin/sh\ntouch node-$MUSTER_HOST; while sleep 1; do :; done", 0o755)
    script = """srun -N1 -n1 -w a tools/ray start --block | tee log &
        srun -N1 -n1 -w b bash -c 'cd .; tools/ray start --block; true' &
        until [ -e node-a -a -e node-b ]; do sleep 0.02; done
        (sleep 1; touch trained) &"""
    run(ctl, script)
    assert (ctl.work / "trained").exists()
    assert cluster.job_processes() == []


def test_a_step_under_launcher_script_keeps_its_own_variables(ctl):
    script = "srun -n2 bash -c 'echo $SLURM_PROCID/$SLURM_NTASKS ${RANK-no} ${WORLD_SIZE-no}'"
    done = run(ctl, script, launcher="script", hosts=["a"])
    assert sorted(done.stdout.splitlines()) == ["[rank 0] 0/2 no no", "[rank 1] 1/2 no no"]


def test_unbound_tasks_see_all_their_hosts_gpus(ctl):
    step = "-w b -n2 --gpus-per-task=1 printenv CUDA_VISIBLE_DEVICES"
    assert run(ctl, f"srun --gpu-bind=none {step}").stdout == "[b] 0,1\n" * 2
    ctl.write("x.sbatch", f"#SBATCH -N 2 --gpu-bind=none\nsrun {step}")
    assert ctl("run", "x.sbatch").stdout == "[b] 0,1\n" * 2


def test_a_signal_to_srun_ends_a_program_that_reads_a_pipe(ctl):
    script = """srun -w b bash -c 'echo y | { touch up; exec sleep 600; }' &
        until [ -e up ]; do sleep 0.02; done; kill $!"""
    run(ctl, script)


def test_tasks_get_the_scripts_limits(ctl):
    script = """ulimit -Sn 333; show='ulimit -Sn'
        srun -w b bash -c "$show" >task; srun -n4 bash -c "$show" | sort -u >ranks
        srun -w b --propagate=NONE bash -c "$show" >own"""
    run(ctl, script)
    assert read(ctl, "task") == read(ctl, "ranks") == "333\n" != read(ctl, "own")
