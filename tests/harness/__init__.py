"""Real clusters for tests: daemons, network hosts, and waiting on conditions."""
