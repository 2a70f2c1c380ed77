"""How ctl's cost of reading a job grows when the job is ten times as large."""

import os
import statistics
import subprocess
import tempfile

from measuring import PROGRAMS, print_table


def numbered(pattern, count, between=""):
    return between.join(pattern.format(i) for i in range(count))


# Each gives a job file and a hostfile. At a size of 10 they are close to a limit.
SHAPES = {
    "listed hosts": lambda n: ("command: x\nhosts:\n" + numbered("- n{}\n", 1600 * n), ""),
    "hostfile lines": lambda n: (
        "command: x\nhostfile: hosts",
        numbered("n{} slots=8\n", 1600 * n),
    ),
    "variables": lambda n: ("command: x\nenv:\n" + numbered("  V{}: x\n", 4500 * n), ""),
    "arguments": lambda n: ("command: [x, " + numbered("a{}", 9000 * n, ", ") + "]", ""),
    "launch line": lambda n: ("command: torchrun t.py " + numbered("'{}'", 1500 * n, " "), ""),
    "launcher flags": lambda n: ("command: torchrun " + "--standalone " * 900 * n + "t.py", ""),
    "assignments": lambda n: ("command: " + numbered("V{}=1 ", 1200 * n) + "torchrun t.py", ""),
    "setup": lambda n: ("command: x\nsetup: |\n" + "  true\n" * 14_000 * n, ""),
}


def cpu_ms(folder, job, hostfile):
    (folder / "job.yaml").write_text(job)
    (folder / "hosts").write_text(hostfile)
    times = []
    for _ in range(9):
        with tempfile.TemporaryFile("w+") as errors:
            command = [PROGRAMS / "ctl", "submit", folder / "job.yaml"]
            process = subprocess.Popen(command, env={"HOME": str(folder)}, stderr=errors)
            usage = os.wait4(process.pid, 0)[2]
            errors.seek(0)
            # It gets that far only if it accepts the job.
            assert "no cluster is configured" in (said := errors.read()), said
        times.append(1000 * (usage.ru_utime + usage.ru_stime))
    return statistics.median(times)


def run(folder, _network):
    least = cpu_ms(folder, "command: x", "")
    rows = []
    for shape, make in SHAPES.items():
        small, large = (cpu_ms(folder, *make(size)) - least for size in (1, 10))
        rows.append([shape, f"{small:.1f} ms", f"{large:.1f} ms", f"{large / small:.1f}"])
    print_table([f"CPU time beyond a one-line job's {least:.1f} ms", "1x", "10x", "Ratio"], rows)
