"""Today's programs beside the latest release's, on 4 hosts of 8 ranks."""

import contextlib
import json

from launchers import RANKS_PER_HOST
from peers import HOSTS, Race, show

from harness.cluster import Cluster
from harness.ctl import PROGRAMS
from harness.releases import RELEASED

RUNS = 31
FLOODS = 5


class Releases:
    """Stands in for Launchers, with a method for each cluster."""

    def __init__(self, clusters):
        self._clusters = clusters
        self.ranks = RANKS_PER_HOST * len(HOSTS)
        self.env = clusters["today"].ctl.env

    def released(self, command, restarts=0):
        return self._run(self._clusters["released"], command, restarts)

    def today(self, command, restarts=0):
        return self._run(self._clusters["today"], command, restarts)

    def _run(self, cluster, command, restarts):
        keys = {"hosts": len(HOSTS), "ranks_per_host": RANKS_PER_HOST, "restarts": restarts}
        job = cluster.ctl.write("job.yaml", json.dumps({"command": command, **keys}))
        return [["env", f"MUSTER_CONFIG={cluster.config}", cluster.programs / "ctl", "run", job]]


def run(folder, _network):
    with contextlib.ExitStack() as stack:
        clusters = {}
        for name, programs in {"released": RELEASED, "today": PROGRAMS}.items():
            (folder / name).mkdir()
            cluster = Cluster(folder / name, programs=programs)
            clusters[name] = stack.enter_context(contextlib.closing(cluster)).add_hosts(*HOSTS)
        race = Race(folder, Releases(clusters))
        for turn in range(RUNS):
            # Each goes first in every other turn.
            for name in sorted(clusters, reverse=turn % 2 == 1):
                race.start_and_teardown(name, turn)
                race.restart(name, turn)
                if turn < FLOODS:
                    race.flood(name)
    show(race.results, list(clusters))
