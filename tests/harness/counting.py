"""A worker whose output shows any line that is lost, doubled or out of order."""

COUNT = "i=0; until [ -e go ]; do echo $((i += 1)); sleep 0.005; done; echo end $i"


def assert_counted(output, ranks):
    for rank in range(ranks):
        label = f"[rank {rank}] "
        *counts, end = (line[len(label) :] for line in output.splitlines() if label in line)
        assert counts == [str(i + 1) for i in range(int(end.removeprefix("end ")))]
