"""Comparing an earlier release's answers with today's."""


def assert_holds(now, before):
    """Later releases may add fields."""
    if isinstance(before, dict):
        for key, value in before.items():
            assert_holds(now[key], value)
    elif isinstance(before, list):
        for pair in zip(now, before, strict=True):
            assert_holds(*pair)
    else:
        assert now == before
