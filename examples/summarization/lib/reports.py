"""A made-up data set, small enough to need no download."""

from itertools import product

PARTS = ["fan", "disk", "cable", "switch"]
DAYS = ["Monday", "Tuesday", "Friday", "Sunday"]


def load() -> list[tuple[str, str]]:
    """Pairs of a report and its summary."""
    return [
        (
            f"summarize: On {day} the night shift found that a {part} had failed in the machine"
            f" room. They put in a new {part}, and the job went on.",
            f"A {part} was replaced on {day}.",
        )
        for part, day in product(PARTS, DAYS)
    ]
