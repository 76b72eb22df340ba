import pytest

from spam_model.store.postgres.address import DatabaseAddress
from spam_model.store.postgres.store import SharedStore
from tests.learning.conftest import another_model, starter_model  # noqa: F401 (fixtures)


@pytest.fixture
def shared(tmp_path, database_url):
    return SharedStore(tmp_path / "state", DatabaseAddress.parse(database_url))


@pytest.fixture
def own_postgres(new_postgres):
    """For a test that does it harm."""
    with new_postgres() as server:
        server.url = server.new_database()
        yield server
