"""Users' text cannot steer another user's terminal, or reorder what it shows."""

import json
import os

CONTROLS = "\x80\x9b\u061c\u200e\u200f\u2028\u202a\u202e\u2066\u2069"
ESCAPED = "".join(f"\\u{ord(character):04x}" for character in CONTROLS)
# Neighbours of those in UTF-8, and the joiner that emoji and Persian need.
HARMLESS = "\xa9\u0627\u200d\u2026\u202f"
TEXT = f"a{CONTROLS}{HARMLESS}z"
SHOWN = f"a{ESCAPED}{HARMLESS}z"


def assert_escaped(done):
    said = done.stdout + done.stderr
    assert SHOWN in said
    assert not set(said) & set(CONTROLS)


def test_names_and_verdicts_are_escaped_but_output_is_not(ctl):
    ctl.write("text", TEXT + "\n")
    job_file = ctl.write(
        "job.yaml", json.dumps({"name": TEXT, "gpus": 0, "command": "cat text; exit 3"})
    )
    assert_escaped(ctl("submit", "--dry-run", job_file))
    job = ctl("submit", job_file).stdout.strip()
    assert_escaped(ctl("wait", job, status=3))
    for command in (["status", TEXT], ["jobs"]):
        assert_escaped(ctl(*command))
    as_json = ctl("status", "--json").stdout
    assert not set(as_json) & set(CONTROLS)
    assert json.loads(as_json)["name"] == TEXT
    heading, row = ctl("jobs").stdout.splitlines()
    assert heading.index("STATE") == row.index("FAILED")

    assert ctl("logs", job).stdout == TEXT + "\n"
    (ctl.work / "logs").mkdir()
    ctl("logs", job, "--log-dir", "logs")
    assert not set("".join(os.listdir(ctl.work / "logs"))) & set(CONTROLS)


def test_hosts_remarks_are_escaped(make_cluster):
    ctl = make_cluster().add_hosts("a", flags=["--label", f"rack={TEXT}"]).ctl
    assert_escaped(ctl("hosts"))
    assert_escaped(ctl("drain", "a", "--reason", TEXT))
    assert ctl("hosts").stdout.count(SHOWN) == 2


def test_errors_and_warnings_are_escaped(ctl):
    assert_escaped(ctl("submit", TEXT, status=2))
    assert_escaped(ctl("jobs", TEXT, status=2))
    config = ctl.write(f"\x1b[2J{TEXT}", "num_processes: 2")
    line = ["accelerate", "launch", "--config_file", config.name, "t.py"]
    job_file = ctl.write("job.yaml", "command: " + json.dumps(line))
    done = ctl("submit", "--dry-run", job_file)
    assert_escaped(done)
    assert f"replace these in \\x1b[2J{SHOWN}" in done.stderr
