"""How ctl's cost of reading a job grows when the job is ten times as large."""

import os
import statistics
import subprocess
import tempfile
from pathlib import Path

CTL = Path(__file__).resolve().parents[2] / "build/bin/ctl"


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
            command = [CTL, "submit", folder / "job.yaml"]
            process = subprocess.Popen(command, env={"HOME": str(folder)}, stderr=errors)
            usage = os.wait4(process.pid, 0)[2]
            errors.seek(0)
            # It gets that far only if it accepts the job.
            assert "no cluster is configured" in (said := errors.read()), said
        times.append(1000 * (usage.ru_utime + usage.ru_stime))
    return statistics.median(times)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        least = cpu_ms(folder, "command: x", "")
        print(f"CPU time beyond the {least:.1f} ms of a one-line job; the median of 9 runs")
        print(f"{'':16}{'1x':>10}{'10x':>10}{'ratio':>8}")
        for shape, make in SHAPES.items():
            small, large = (cpu_ms(folder, *make(size)) - least for size in (1, 10))
            print(f"{shape:16}{small:7.1f} ms{large:7.1f} ms{large / small:8.1f}")


if __name__ == "__main__":
    main()
