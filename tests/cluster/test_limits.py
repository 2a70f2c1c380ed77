"""Input past a limit is refused by that limit's name, before it costs much memory or time."""

import re
import subprocess

import pytest

from harness import sanitizers


def alias_bomb(width, first):
    """Each level holds `width` of the one before."""
    levels = [f"  l0: &l0 {first}"]
    levels += [f"  l{i}: &l{i} [{', '.join([f'*l{i - 1}'] * width)}]" for i in range(1, 25)]
    return "env:\n" + "\n".join(levels)


TOO_MUCH = {
    "size": ("#" + "x" * (1 << 20), "limit of 1 MiB"),
    "flow depth": ("env: " + "[" * 500_000, "limit of 32"),
    "block depth": ("env:\n" + "- " * 200_000 + "x", "limit of 32"),
    "map depth": ("env: " + "{a: " * 100_000, "limit of 32"),
    "depth by aliases": (
        "env:\n  l0: &l0 x\n" + "".join(f"  l{i + 1}: &l{i + 1} [*l{i}]\n" for i in range(99)),
        "limit of 32",
    ),
    "values": ("precheck: [" + "x," * 100_001 + "]", "limit of 100,000 values"),
    "alias bomb": (alias_bomb(9, "x"), "limit of 100,000 values"),
    "bomb of empty lists": (alias_bomb(9, "[]"), "limit of 100,000 values"),
    "bomb of long text": (
        f"setup: &a {'x' * 500_000}\nprecheck: [{'*a,' * 90_000}]",
        "limit of",
    ),
    "bomb of ranges": ("hosts: [&a 'n[1-16000]'" + ", *a" * 90_000 + "]", "limit of 16,384 hosts"),
    "bomb of GPU lists": (
        "hosts: [{name: h, gpu_ids: &a '"
        + ",".join(map(str, range(1000)))
        + "'}"
        + "".join(f", {{name: h{i}, gpu_ids: *a}}" for i in range(15_000))
        + "]",
        "limit of",
    ),
    "range of GPU lists": (
        "hosts: [{name: 'n[1-16000]', gpu_ids: '" + ",".join(map(str, range(1000))) + "'}]",
        "limit of",
    ),
    "many ranges of GPU lists": (
        "hosts: [{name: h, gpu_ids: &a '"
        + ",".join(map(str, range(1000)))
        + "'}"
        + "".join(f", {{name: 'h{i}-[1-99]', gpu_ids: *a}}" for i in range(160))
        + "]",
        "limit of 100,000 values",
    ),
    "range of long names": (f"hosts: '{'n' * 500_000}[1-16000]'", "host"),
    "host count": ("hosts: 16385", "16,?384"),
    "host range": ("hosts: n[1-999999999999]", "limit of 16,384 hosts"),
    "product of ranges": ("hosts: n[1-999]x[1-999]y[1-999]", "limit of 16,384 hosts"),
    "hostfile lines": ("hostfile: many", "limit of 16,384 hosts"),
    "hostfile ranges": ("hostfile: ranges", "limit of 16,384 hosts"),
    "endless hostfile": ("hostfile: /dev/zero", "limit of 1 MiB"),
    "ranks": ("ranks_per_host: 1025", "1,?024"),
    "slots": ("hostfile: slots", "1,?024"),
    "gpus": ("gpus: 4000000000", "1,?024"),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_the_refusal_names_the_limit(lone_ctl, name):
    text, why = TOO_MUCH[name]
    lone_ctl.write("many", "".join(f"n{i}\n" for i in range(16_385)))
    lone_ctl.write("ranges", "".join(f"n{i}-[1-16000]\n" for i in range(40_000)))
    lone_ctl.write("slots", "a slots=1025\n")
    caps = [] if sanitizers.ENABLED else ["prlimit", f"--data={256 << 20}", "--cpu=5"]
    command = lone_ctl.command("submit", lone_ctl.write("job.yaml", f"command: x\n{text}\n"))
    done = subprocess.run([*caps, *command], env=lone_ctl.env, capture_output=True, text=True)
    assert done.returncode == 2, done.stderr[:500]
    assert re.search(why, done.stderr)
    assert len(done.stderr) < 500
