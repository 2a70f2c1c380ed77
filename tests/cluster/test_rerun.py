"""ctl show and ctl rerun, and a `notify` that is a URL."""

import http.server
import json
import queue
import threading

import pytest

from harness.waiting import LIMIT

SECRET = "hunter2-7f3a9c"
EVERY_KEY = {
    "name": "a: b #c",
    "hosts": ["a", {"name": "b", "gpu_ids": [1], "ranks": 1}],
    "gpus": 2,
    "ranks_per_host": 2,
    "master_port": 29876,
    "exclude": [],
    "setup": "export A=1\nexport B='two words'",
    "precheck": ["true", "test -d ."],
    "env": {"EMPTY": "", "NULL": "null", "LIST": "[1, 2]", "HF_TOKEN": None},
    "stop_signal": "USR1",
    "stop_grace": "1.5s",
    "timeout": "1d1h1s",
    "stall_timeout": "5m",
    "restarts": 2,
    "standby": False,
    "resume": {"from": "out/c-*", "args": ["--from", "{}"], "complete": "done"},
    "min_hosts": 1,
    "notify": ["echo", "it's over"],
    "priority": "low",
    "preemptible": True,
}


def test_show_prints_a_file_that_asks_for_the_same_job_without_its_secrets(ctl):
    ctl.env["HF_TOKEN"] = SECRET
    ctl.env["NCCL_DEBUG"] = "INFO"
    job = ctl.submit('echo "$NULL" $LIST ${#HF_TOKEN}', **EVERY_KEY)
    ctl("wait", job)
    shown = ctl("show", job).stdout
    assert SECRET not in shown
    assert "#   NCCL_DEBUG: INFO" in shown
    again = ctl("submit", ctl.write("shown.yaml", shown)).stdout.strip()
    ctl("wait", again)
    assert ctl("logs", again, "--rank", 0).stdout == ctl("logs", job, "--rank", 0).stdout
    assert "null [1, 2] 14" in ctl("logs", again).stdout
    assert ctl("show", again).stdout.splitlines()[1:] == shown.splitlines()[1:]
    assert {line.split(":")[0] for line in shown.splitlines()} >= {*EVERY_KEY} - {"exclude"}


@pytest.mark.store
def test_rerun_submits_it_again_with_changes_and_takes_its_secrets_anew(cluster, ctl):
    env = {"LR": "0.1", "HF_TOKEN": SECRET, "DB": f"pg://me:{SECRET}@db/x"}
    ctl.run("echo $LR $HF_TOKEN $DB $WORLD_SIZE", gpus=0, env=env)
    assert "export DB, HF_TOKEN" in ctl("rerun", status=2).stderr

    def rerun(*flags):
        job = ctl("rerun", 1, "--env", "DB=db", *flags, env={"HF_TOKEN": "new"}).stdout.split()
        ctl("wait", *job)
        return [ctl("logs", one, "--rank", 0).stdout for one in job]

    assert rerun() == ["0.1 new db 1\n"]
    assert rerun("--set", "hosts=[b, a]", "--env", "LR=3") == ["3 new db 2\n"]
    assert rerun("--set", "command=echo other $LR", "--sweep", "LR=1,2") == [
        "other 1\n",
        "other 2\n",
    ]


def test_rerun_reads_new_variables_as_submit_does(ctl):
    ctl.run("echo $CUDA_VISIBLE_DEVICES", hosts=["a"], gpus=1)
    ctl("wait", ctl("rerun", "--env", "CUDA_VISIBLE_DEVICES=1").stdout.strip())
    assert ctl("logs").stdout == "1\n"
    job = ctl.submit("torchrun --nproc_per_node $N x.py", launcher="auto", env={"N": 2})
    assert "contradicts" in ctl("rerun", job, "--env", "N=1", status=2).stderr
    assert "between the sweep's points" in ctl("rerun", job, "--sweep", "N=1,2", status=2).stderr


def test_rerun_keeps_what_overrode_a_script_and_warns_of_a_kept_launcher(ctl):
    script = ctl.write("x.sbatch", "#!/bin/bash\n#SBATCH --time=5 --job-name=old\necho $1\n")
    ctl("run", script, "--set", "timeout=7h", "--set", "name=mine")
    again = ctl("rerun", 1, "--set", "command=/bin/bash x.sbatch new")
    assert "keeps" not in again.stderr
    assert {"timeout: 7h", "name: mine"} <= {*ctl("show", again.stdout.strip()).stdout.splitlines()}
    assert "--set launcher=auto" in ctl("rerun", 1, "--set", "command=python3 x.py").stderr


def test_a_new_count_of_ranks_changes_sruns_tasks(ctl):
    ctl("run", ctl.write("x.sbatch", "#SBATCH --ntasks-per-node=2\nsrun printenv SLURM_NTASKS"))
    ctl("wait", ctl("rerun", "--set", "ranks_per_host=1").stdout.strip())
    assert ctl("logs", "--rank", 0).stdout == "1\n"


def test_a_new_count_of_gpus_reaches_the_variables_of_an_sbatch_script(ctl):
    ctl("run", ctl.write("x.sbatch", "#SBATCH --gpus-per-node=1\necho has $SLURM_GPUS_PER_NODE"))
    ctl("wait", ctl("rerun", "--set", "gpus=2").stdout.strip())
    assert "has 2\n" in ctl("logs").stdout


def test_rerun_refuses_a_script_that_travelled_whatever_else_changes(ctl):
    ctl("run", ctl.write("x.sh", "#!/bin/bash\r\necho ran\r\n"))
    for flags in ([], ["--set", "env={LR: 2}"]):
        assert "submit the script again" in ctl("rerun", *flags, status=1).stderr


def test_rerun_uploads_the_folder_again(ctl, folder):
    ctl.write("data", "old")
    ctl.run("cat data", gpus=0, upload=True, upload_to=folder / "to")
    ctl.write("data", "new")
    ctl("wait", ctl("rerun").stdout.strip())
    assert ctl("logs").stdout.strip() == "new"
    assert len(list((folder / "to").iterdir())) == 2


def test_rerun_uploads_a_script_that_git_ignores(ctl, folder):
    ctl.write(".gitignore", "*.sh\n")
    ctl.write("local.sh", "echo ran")
    ctl("run", "local.sh", "--set=upload=true", f"--set=upload_to={folder}/to")
    ctl("wait", ctl("rerun").stdout.strip())
    assert ctl("logs").stdout == "[a] ran\n"


@pytest.fixture
def webhook():
    """Returns its URL, and a queue of what it is sent. It knows only that one path."""
    posts = queue.Queue()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            posts.put((self.headers["Content-Type"], json.loads(body)))
            self.send_response(200 if self.path == f"/hooks/{SECRET}?a=[1]" else 404)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/hooks/{SECRET}?a=[1]", posts
        server.shutdown()


def test_a_notify_url_is_posted_the_verdict_and_stays_a_secret(ctl, webhook):
    url, posts = webhook
    ctl.run("exit 3", status=3, gpus=0, name="<!channel>", notify=url)
    kind, body = posts.get(timeout=LIMIT)
    assert (kind, body["job"]["state"]) == ("application/json", "FAILED")
    assert body["text"].startswith("Job 1 (&lt;!channel&gt;) of root failed: rank 0 on a exited")
    notice = ctl.status(1)["notify_job_id"]
    ctl("wait", notice)
    for command in (["show", 1], ["show", notice], ["status", "--json", 1, notice]):
        assert SECRET not in ctl(*command).stdout
    assert "--set notify=URL" in ctl("rerun", 1, status=2).stderr

    job = ctl("rerun", 1, "--set", f"notify={url}x").stdout.strip()
    ctl("wait", job, status=3)
    assert "404" in ctl("wait", ctl.status(job)["notify_job_id"], status=None).stderr
    assert "notify     failed" in ctl("status", job).stdout
