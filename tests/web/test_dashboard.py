"""The page, in Chromium, on a real cluster. $MUSTER_SCREENSHOTS names a folder for pictures."""

import os
import pty
import re
import shutil
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from harness.ctl import ROOT
from harness.waiting import LIMIT, WAIT_FOR_GO, wait_for
from harness.web import Web, chromium

expect.set_options(timeout=1000 * LIMIT)
UNAVAILABLE = 8 * "\N{MULTIPLICATION SIGN}"
MARKUP = "<img src=x onerror=alert(1)>"

TRAIN = """import os, time
def step(number, rank):
    if os.path.exists("fail") and rank == 13:
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
    batches.append(b"x" * (1 + 3 * (rank == 13) << 16))
    print(f"step {number}: loss {3 / (number + 2) + rank / 1000:.3f}")
    time.sleep(0.5)
batches = []
for number in range(1000):
    step(number, int(os.environ["RANK"]))
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens the link that ctl prints. The page may raise nothing, and ask no other server."""
    pages, faults = [], []

    def open_page(ctl):
        web = Web(ctl("dashboard").stdout)
        page = browser.new_page(viewport={"width": 1180, "height": 760})
        page.set_default_timeout(1000 * LIMIT)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda call: web.address in call.url or faults.append(call.url))
        page.goto(web.link)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


def part(page, title):
    return page.locator("section").filter(has=page.get_by_role("heading", name=title, exact=True))


def photograph(page, name):
    for scheme in ("dark", "light") if os.environ.get("MUSTER_SCREENSHOTS") else ():
        page.emulate_media(color_scheme=scheme)
        page.screenshot(
            path=f"{os.environ['MUSTER_SCREENSHOTS']}/{name}-{scheme}.png", full_page=True
        )


@pytest.mark.isolated
def test_the_cluster_is_shown_live(make_cluster, visit):
    cluster = make_cluster(flags=["--host-timeout", "6s"]).add_hosts("a", "b", "c", "d", gpus=8)
    ctl = cluster.ctl
    page = visit(ctl)
    expect(page.locator("h1")).to_have_text("4 hosts, 32 of 32 GPUs free")
    assert "key" not in page.url

    ctl.submit(WAIT_FOR_GO, name="pretrain", hosts="a", ranks_per_host=1)
    ctl.submit(WAIT_FOR_GO, name=MARKUP, hosts="b", gpus=2, ranks_per_host=1)
    ctl.submit("true", name="finetune", hosts="a")
    ctl("drain", "c", "--reason", MARKUP)
    cluster.agents["d"].send(signal.SIGSTOP)
    expect(page.locator("h1")).to_have_text("4 hosts, 6 of 32 GPUs free, 1 drained, 1 lost")
    expect(page.locator(".host")).to_have_text(
        [
            f"cis drained by root: {MARKUP}{UNAVAILABLE}",
            f"dhas stopped answering{UNAVAILABLE}",
            "a11111111",
            "b22······",
        ]
    )
    expect(part(page, "Running")).to_contain_text(MARKUP)
    expect(part(page, "Queue")).to_contain_text("waiting for 8 GPUs on a (in use by job 1)")
    assert page.locator("img").count() == 0
    photograph(page, "cluster")

    ctl("undrain", "c")
    expect(page.locator(".host b")).to_have_text(["d", "a", "b", "c"])
    ctl("remove", "d")
    expect(page.locator(".host b")).to_have_text(["a", "b", "c"])

    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light

    cluster.controller.stop()
    expect(page.get_by_role("status")).to_contain_text("Not up to date")


def test_a_paused_rank_stands_out(ctl, visit):
    ctl.submit(["sh", "-c", "[ $RANK = 0 ] || kill -STOP $$; exec sleep 1000"], gpus=2)
    page = visit(ctl)
    part(page, "Running").get_by_role("link").click()
    expect(page.locator("button.odd")).to_have_accessible_name("rank 1: paused")


def test_a_job_from_its_slow_rank_to_its_verdict(make_cluster, nvml, visit):
    names = ["main1", "sub1", "sub2"]
    ctl = make_cluster().add_hosts(*names, gpus=None, env=nvml(*["idle"] * 8)).ctl
    ctl.write("train.py", TRAIN)
    job = ctl.submit("exec python3 train.py", name="instruct-tuning", hosts=names)
    ctl.wait_for_state(job, "RUNNING")
    nvml(*["busy"] * 5, "idle", "busy", "busy")

    # By keyboard alone.
    page = visit(ctl)
    expect(part(page, "Running").get_by_role("link")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("Job 1 is running")
    expect(page.locator("button.odd")).to_have_text(["↓5", "↓13", "↓21"])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    log = page.get_by_role("log")
    expect(log).to_have_text(re.compile(r"^(\[rank 5\] step \d+: loss [\d.]+\s*)+$"))
    expect(page.locator("figure").nth(3).locator("polyline")).to_have_count(24)

    page.get_by_label("Ranks").fill("12-13")
    page.get_by_label("Search").fill("STEP 12:")
    expect(log).to_have_text(re.compile(r"^(\[rank 1[23]\] step 12: [^[]*){2}$"))
    page.get_by_label("Search").fill("")
    page.get_by_role("button", name="Show where").click()
    expect(part(page, "Stacks")).to_contain_text(re.compile(r"\d+ ranks "))

    ctl.write("fail", "")
    expect(page.locator("h1")).to_contain_text(
        re.compile(r"Job 1 failed after \w+: rank 13 on sub1 \(GPU 5\) ran out of GPU memory")
    )
    expect(page.locator("section").first).to_contain_text("train.py:4 in step")
    expect(page.locator("button.culprit")).to_have_text("✕13")
    expect(log).to_contain_text("[rank 13] RuntimeError: CUDA out of memory")
    photograph(page, "job")


def test_output_stays_text_and_follows_a_restart(cluster, ctl, visit):
    ctl.write("text", f"{MARKUP}\n\x1b[31mré\x1b[0md\n10%\r100%\nno end")
    command = (
        f"[ $MUSTER_ATTEMPT = 2 ] || {{ echo first; {WAIT_FOR_GO}; exit 3; }}; cat text; exit 4"
    )
    ctl.submit(command, gpus=0, restarts=1)
    page = visit(ctl)
    page.get_by_role("link", name="job 1").click()
    expect(page.get_by_role("log")).to_contain_text("[rank 0] first")
    ctl.write("go", "")
    expect(page.get_by_role("log")).to_contain_text(
        f"{MARKUP}\n[rank 0] réd\n[rank 0] 100%\n[rank 0] no end"
    )
    expect(part(page, "Attempts")).to_contain_text(re.compile(r"status 3.*status 4"))
    expect(page.locator("section").first).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0

    stranger = visit(cluster.ctl_of("ada"))
    stranger.get_by_role("link", name="job 1").click()
    expect(stranger.locator("h1")).to_contain_text("Job 1 failed")
    assert "img" not in stranger.locator("main").text_content()
    expect(stranger.get_by_role("status")).to_be_empty()
    stranger.evaluate("localStorage.clear()")
    expect(stranger.get_by_role("status")).to_contain_text("run 'ctl dashboard' to sign in")


def test_a_scripts_ranks_are_shown_as_they_come_and_go(ctl, visit):
    shutil.copy(ROOT / "tests/harness/tiny_launcher.py", ctl.work)
    launch = "python3 tiny_launcher.py ranks_per_host={} -- sh -c 'echo of $WORLD_SIZE'\n".format
    script = f"echo first\n{WAIT_FOR_GO}\n{launch(3)}{launch(2)}echo last >&2; exit 3"
    ctl("submit", ctl.write("go.sh", script), "--set", "gpus=0")
    page = visit(ctl)
    page.get_by_role("link", name="job 1").click()
    expect(page.get_by_role("log")).to_have_text(re.compile(r"\[a\] first\s*$"))
    expect(page.get_by_role("button", name="rank 0: not started")).to_be_visible()

    ctl.write("go", "")
    expect(page.locator("h1")).to_contain_text("Job 1 failed")
    expect(page.get_by_role("log")).to_contain_text("[a] last")
    lines = page.get_by_role("log").text_content().splitlines()
    assert sorted(line for line in lines if line.startswith("[rank")) == sorted(
        f"[rank {rank}] of {size}" for size in (3, 2) for rank in range(size)
    )
    expect(page.locator(".host")).to_have_text("a✕ at fault✓0✓1")
    expect(page.get_by_role("status")).to_be_empty()
    photograph(page, "script")


def test_a_name_cannot_reorder_the_words_around_it(ctl, visit):
    ctl.run("true", gpus=0, name="a\u202eb")
    page = visit(ctl)
    expect(page.locator("main")).to_contain_text("a\\u202eb")
    assert "\u202e" not in page.locator("main").text_content()


def test_on_a_desktop_the_browser_gets_a_private_file_that_signs_it_in(ctl, browser):
    opener = ctl.write("bin/xdg-open", f'#!/bin/sh\nln -s "$1" {ctl.work}/opened\n', 0o755)
    env = ctl.env | {"DISPLAY": ":0", "PATH": f"{opener.parent}:{ctl.env['PATH']}"}
    reader, writer = pty.openpty()
    with open(reader), open(writer) as terminal:
        subprocess.run(ctl.command("dashboard"), env=env, stdout=terminal, check=True)
    opened = ctl.work / "opened"
    wait_for(opened.exists)
    assert opened.stat().st_mode & 0o077 == 0
    with browser.new_page() as page:
        page.goto(opened.resolve().as_uri())
        expect(page.locator("h1")).to_have_text("2 hosts, 4 of 4 GPUs free")
