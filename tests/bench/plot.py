"""Draws docs/performance.svg from the latest results."""

import statistics

import matplotlib.pyplot as plt
from measuring import load

from harness.ctl import ROOT

PANELS = [
    ("start", "Start, ms", 1e3),
    ("teardown", "Teardown, ms", 1e3),
    ("restart", "Restart, ms", 1e3),
    ("output", "Output, MB/s (more is better)", 1e-6),
]


def run(_folder, _network):
    results = load("peers")
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "muster", "font.size": 9}
    figure, panels = plt.subplots(2, 2, figsize=(8, 3.6), layout="constrained")
    for panel, (key, title, scale) in zip(panels.flat, PANELS, strict=True):
        medians = {n: statistics.median(v) * scale for n, v in results[key].items() if v}
        colours = ["#1f6feb" if name == "muster" else "#9aa4af" for name in medians]
        panel.bar_label(
            panel.barh(list(medians), medians.values(), color=colours), fmt="{:,.0f}", padding=3
        )
        panel.set(xticks=[], xlim=(0, 1.15 * max(medians.values())))
        panel.set_title(title, loc="left")
        panel.invert_yaxis()
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(ROOT / "docs/performance.svg", metadata={"Date": None, "Creator": None})
