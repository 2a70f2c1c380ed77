"""The metrics and the alert rules, in Debian's Prometheus."""

import json
import re
import subprocess

from harness.ctl import ROOT
from harness.ports import free_port
from harness.site import SERVERS
from harness.waiting import wait_for
from harness.web import Web

PROMTOOL = SERVERS / "usr/bin/promtool"
RULES = ROOT / "deploy/alerts.yaml"


def test_promtool_accepts_the_metrics_and_the_rules_that_use_them(ctl):
    web = Web(ctl("dashboard").stdout)
    subprocess.run(
        [PROMTOOL, "check", "metrics"], input=web.get("/metrics")[1].encode(), check=True
    )
    subprocess.run([PROMTOOL, "check", "rules", "--lint-fatal", RULES], check=True)
    known = web.metrics().keys()
    for name in re.findall(r'muster_(\w+(?:\{\w+="\w+"\})?)', RULES.read_text()):
        assert any(series.startswith(name) for series in known), name


def test_prometheus_scrapes_as_the_manual_says_and_raises_an_alert(ctl, folder):
    web = Web(ctl("dashboard").stdout)
    (folder / "muster.key").write_text(ctl("dashboard", "--key", "--valid-for", "365d").stdout)
    shown = re.search(r"```yml\n(.*?)```", (ROOT / "docs/monitoring.md").read_text(), re.S)[1]
    config = folder / "prometheus.yml"
    config.write_text(
        "global: {scrape_interval: 1s, evaluation_interval: 1s}\n"
        + shown.replace("127.0.0.1:7471", web.address).replace(
            "/usr/share/muster", str(RULES.parent)
        )
    )
    address = f"127.0.0.1:{free_port()}"
    flags = [f"--config.file={config}", f"--web.listen-address={address}"]
    ctl("drain", "b")

    def alerts():
        query = [PROMTOOL, "query", "instant", "-o", "json", f"http://{address}", "ALERTS"]
        return json.loads(subprocess.run(query, capture_output=True).stdout or "[]")

    command = [SERVERS / "usr/bin/prometheus", *flags, f"--storage.tsdb.path={folder}/data"]
    with subprocess.Popen(command) as prometheus:
        try:
            assert [alert["metric"]["alertname"] for alert in wait_for(alerts)] == [
                "MusterHostsDrained"
            ]
        finally:
            prometheus.kill()
