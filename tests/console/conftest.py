import pytest

from tests.console.site import Site
from tests.support.console import Console


@pytest.fixture
def site(tmp_path, database, request):
    return Site(tmp_path, getattr(request.module, "CONFIG", ""))


@pytest.fixture
def console(site):
    with Console(site) as console:
        yield console
