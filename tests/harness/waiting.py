import os
import time

# Only a broken test waits this long, even on a loaded machine.
LIMIT = int(os.environ.get("MUSTER_TEST_PATIENCE", "60"))

# Holds a rank until the test writes the file `go`.
WAIT_FOR_GO = "until [ -e go ]; do sleep 0.02; done"


def wait_for(condition, what=None, limit=LIMIT):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + limit
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what or condition}")
        time.sleep(0.02)
    return value
