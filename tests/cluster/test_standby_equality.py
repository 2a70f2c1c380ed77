"""A warm restart gives a script what a cold one would, or else is cold and says why."""

import os

import pytest

from harness.standbys import HEAVY, RestartedJob
from harness.waiting import wait_for

pytestmark = pytest.mark.isolated

READS = HEAVY + "MODE = os.environ.get('MODE')"
# It takes what `heavy` has at the moment that it is imported.
LATER = """
    import heavy, time
    time.sleep(0.15)
    value, forward = heavy.value, heavy.Layer.forward
"""


def test_the_script_finds_a_new_process_as_it_would_be(ctl):
    body = """
        import importlib.util
        before = ["heavy" in sys.modules, os.environ.get("SET_BY_IMPORT")]
        print("before")
        import heavy, token
        own = sorted(name for name in os.environ if "STANDBY" in name)
        seen = [before, os.environ["SET_BY_IMPORT"], token.OWN, own, __name__, sys.path[0],
                sys.stdin.read(), [type(it).__name__ for it in (os.environ, open, sys.argv)],
                os.environ["MASTER_PORT"] == os.popen("echo -n $MASTER_PORT").read()]
    """
    ctl.write("token.py", "OWN = 1")
    job = RestartedJob(
        ctl, body, {"heavy": HEAVY + "os.environ['SET_BY_IMPORT'] = 'x'; print('hi')"}
    )
    cold, warm = job.results()[0], job.warm_restart()
    assert warm["warm"]
    assert warm["seen"] == cold["seen"]
    assert warm["seen"][:4] == [[False, None], "x", 1, []]
    assert "before\nhi\n" in job.logs()


def test_a_variable_that_is_set_before_an_import_is_set_in_the_standby_too(ctl):
    body = "os.environ['MODE'] = 'fast'; import heavy; seen = heavy.MODE"
    result = RestartedJob(ctl, body, {"heavy": READS}).warm_restart()
    assert (result["warm"], result["seen"]) == (True, "fast")


@pytest.mark.parametrize(
    ("before", "seen", "says"),
    [
        ("os.environ['MODE'] = 'late'", ["late", "plain"], "MODE has another value"),
        ("os.environ['OMP_NUM_THREADS'] = '3'", [None, "plain"], "OMP_NUM_THREADS has another"),
        ("sys.path.insert(0, 'vendored')", ["vendored", "plain"], "sys.path is another"),
        ("time.ctime = abs", [None, "plain"], "time.ctime had been changed"),
    ],
    ids=["a variable", "one that native code reads", "the path", "a patch"],
)
def test_what_only_a_later_attempt_does_first_makes_it_start_afresh(ctl, before, seen, says):
    ctl.write("vendored/heavy.py", HEAVY + "MODE = 'vendored'")
    body = f"if ATTEMPT > 1: {before}\nimport heavy; seen = [heavy.MODE, heavy.value()]"
    job = RestartedJob(ctl, body, {"heavy": READS})
    result = job.warm_restart()
    assert (result["warm"], result["seen"]) == (False, seen)
    assert f"rank 0 starts cold: {says}" in job.logs()
    assert [attempt["warm_ranks"] for attempt in job.finish()["attempts"]] == [0, 0]


@pytest.mark.parametrize(
    ("patch", "seen", "says"),
    [
        ("heavy.value = lambda: 'patched'", ["patched", "plain"], "heavy.value"),
        ("heavy.Layer.forward = lambda _: 'patched'", ["plain", "patched"], "Layer.forward"),
        (
            "stub = sys.modules['heavy'] = type(sys)('stub'); "
            "vars(stub).update(vars(heavy), value=lambda: 'stub')",
            ["stub", "plain"],
            "sys.modules['heavy']",
        ),
    ],
    ids=["a function", "a method", "a whole module"],
)
def test_an_import_after_a_patch_is_not_made_early(ctl, patch, seen, says):
    body = f"""
        open("ran", "a").write(str(ATTEMPT))
        import heavy
        {patch}
        import later
        seen = [later.value(), later.forward(None)]
    """
    job = RestartedJob(ctl, body, {"later": LATER})
    result = job.warm_restart()
    assert (result["warm"], result["seen"]) == (True, seen)
    assert f"only partly warm here: {says} had been changed before later was imported" in job.logs(
        1
    )
    assert (ctl.work / "ran").read_text() == "12"


def test_a_later_attempts_patch_reaches_a_package_that_a_new_one_imports(ctl):
    body = """
        import heavy, json
        if ATTEMPT > 1: heavy.value = lambda: 'patched'; import extra
        import later; seen = later.value()
    """
    job = RestartedJob(ctl, body, {"extra": "import later", "later": LATER})
    assert job.warm_restart()["seen"] == "patched"


def test_a_folders_name_does_not_make_the_jobs_own_code_a_package(ctl):
    ctl.write("ml-packages/config.py", "open('opened', 'a').write('.')")
    job = RestartedJob(ctl, "sys.path.insert(0, 'ml-packages'); import heavy, config")
    job.wait_until_warm()
    assert (ctl.work / "opened").read_text() == "."


def test_a_package_patches_another_only_when_the_script_imports_it(ctl):
    body = "import heavy; before = heavy.value; import later; seen = [before(), heavy.value()]"
    later = "import heavy; heavy.value = lambda: 'patched'"
    result = RestartedJob(ctl, body, {"later": later}).warm_restart()
    assert (result["warm"], result["seen"]) == (True, ["plain", "patched"])


@pytest.mark.parametrize(
    ("before", "says"),
    [("heavy.set_mode('new')", "heavy._mode"), ("os.chdir('new')", "the working folder")],
    ids=["a setter", "a change of folder"],
)
def test_an_import_after_a_setting_is_not_made_early(ctl, before, says):
    ctl.write("new/file", "")
    heavy = HEAVY + "_mode = 'old'\ndef set_mode(it): globals().update(_mode=it)"
    later = "import heavy, os, time; time.sleep(0.15); SEEN = [heavy._mode, os.getcwd()[-3:]]"
    body = f"import heavy; {before}; import later; seen = later.SEEN; os.chdir({str(ctl.work)!r})"
    job = RestartedJob(ctl, body, {"heavy": heavy, "later": later})
    result = job.warm_restart()
    assert result["warm"] and "new" in result["seen"]
    assert f"{says} had been changed before later was imported" in job.logs(1)


def test_an_import_that_a_restart_skips_patches_nothing(ctl):
    body = "import heavy\nif ATTEMPT == 1: import patcher\nimport later; seen = later.value()"
    patcher = "import heavy; heavy.value = lambda: 'patched'"
    job = RestartedJob(ctl, body, {"patcher": patcher, "later": LATER})
    assert job.warm_restart()["seen"] == "plain"
    assert "importing patcher changes more than itself" in job.logs()


def test_a_package_that_gathers_variables_by_prefix_gets_this_attempts(ctl):
    heavy = HEAVY + "SEEN = {k[4:]: v for k, v in os.environ.items() if k.startswith('PKG_')}"
    command = "PKG_DIR=run$MUSTER_ATTEMPT exec python3 train.py"
    job = RestartedJob(ctl, "import heavy; seen = heavy.SEEN", {"heavy": heavy}, command)
    assert job.warm_restart()["seen"] == {"DIR": "run2"}


def test_a_package_replaces_another_only_when_the_script_imports_it(ctl):
    body = """
        import heavy, later
        seen = [heavy.value(), sys.modules["heavy"].value()]
        import last
    """
    later = "import sys; sys.modules['heavy'] = new = type(sys)('heavy'); new.value = lambda: 'new'"
    job = RestartedJob(ctl, body, {"later": later, "last": HEAVY})
    result = job.warm_restart()
    assert (result["warm"], result["seen"]) == (True, ["plain", "new"])
    assert "partly warm" not in job.logs(1)


def test_a_surprise_after_the_rank_has_peers_costs_an_attempt_but_no_restart(ctl):
    body = """
        import heavy, socket
        listener = socket.create_server(("127.0.0.1", 0))
        if ATTEMPT > 1: heavy.value = lambda: "patched"
        import later
        seen = later.value()
    """
    job = RestartedJob(ctl, body, {"later": LATER}, restarts=1)
    job.wait_until_warm()
    os.kill(job.results()[0]["pid"], 9)
    job.attempt = 3
    assert job.results()[0]["seen"] == "patched"
    message = job.finish()["attempts"][1]["cause"]["message"]
    assert "rank 0 could not go on from its standby: heavy.value had been changed" in message


def test_seeds_left_to_chance_differ_and_a_seed_holds_across_an_import_that_draws(ctl):
    body = """
        import random, heavy
        chance = random.random()
        random.seed(1)
        import draws
        seen = [chance, draws.DRAWN, random.random()]
    """
    draws = "import random, time; time.sleep(0.15); DRAWN = random.random()"
    job = RestartedJob(ctl, body, {"draws": draws}, ranks_per_host=2)
    cold = job.results()
    assert job.warm_restart()["warm"]
    both = [result["seen"] for result in cold + job.results()]
    assert len({seen[0] for seen in both}) == 4
    assert len({tuple(seen[1:]) for seen in both}) == 1
    assert "importing draws changes Python's random state" in job.logs(1)


@pytest.mark.parametrize("edited", ["package", "data", "script", "shadow", "new package"])
def test_an_edit_between_attempts_takes_effect(ctl, edited):
    heavy = (
        HEAVY
        + """
WORD = open(os.path.dirname(__file__) + "/../word.txt").read()
try:
    from optional import WORD
except ImportError:
    pass
"""
    )
    ctl.write("word.txt", "old")
    job = RestartedJob(ctl, "import heavy; seen = heavy.WORD", {"heavy": heavy})
    job.wait_until_warm()
    {
        "package": lambda: job.install("heavy", HEAVY + "WORD = 'new'"),
        "data": lambda: ctl.write("word.txt", "new"),
        "script": lambda: job.write("import heavy; seen = 'new'"),
        "shadow": lambda: ctl.write("heavy.py", HEAVY + "WORD = 'new'"),
        "new package": lambda: job.install("optional", "WORD = 'new'"),
    }[edited]()
    result = job.restart()
    assert (result["warm"], result["seen"]) == (False, "new")
    assert "rank 0 starts cold: /" in job.logs()


@pytest.mark.parametrize(
    ("read", "warm"),
    [
        ("SEEN = os.environ['CHOICE']", False),
        ("ALL = dict(os.environ); SEEN = ALL['CHOICE']", False),
        ("import sys; SEEN = sys.argv[1]", False),
        ("SEEN = dict(os.environ) and os.environ['MUSTER_ATTEMPT']", True),
    ],
    ids=["a variable", "a copy of all", "an argument", "the attempt's number"],
)
def test_what_a_package_reads_as_it_loads_is_this_attempts(ctl, read, warm):
    command = "CHOICE=$MUSTER_ATTEMPT exec python3 train.py $MUSTER_ATTEMPT"
    job = RestartedJob(ctl, "import heavy; seen = heavy.SEEN", {"heavy": HEAVY + read}, command)
    result = job.warm_restart()
    assert (result["warm"], result["seen"]) == (warm, "2")


def test_the_jobs_own_code_never_runs_early_even_for_a_package(ctl):
    ctl.write("plugin.py", "import os; open('ran', 'a').write(os.environ['MUSTER_ATTEMPT'])")
    host = "import time; time.sleep(0.15); import plugin"
    job = RestartedJob(ctl, "import heavy, host", {"host": host})
    job.wait_until_warm()
    assert (ctl.work / "ran").read_text() == "1"
    wait_for(lambda: "importing host runs the job's own code" in job.logs())
    assert job.restart()["warm"]
    assert (ctl.work / "ran").read_text() == "12"
