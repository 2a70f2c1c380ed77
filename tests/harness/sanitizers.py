import os
import re

# Such programs take far more memory, and address space.
ENABLED = bool(os.environ.get("MUSTER_SANITIZED"))


def check(log):
    report = re.search(r"\w+Sanitizer|runtime error:", log)
    assert not report, log[max(0, report.start() - 100) :][:8000]
