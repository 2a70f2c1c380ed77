import pytest

from harness.site import Site


@pytest.fixture
def make_site(folder, network, other_user):
    sites = []

    def make(*names):
        sites.append(Site(folder, network, *names))
        return sites[-1]

    yield make
    for site in sites:
        site.close()
