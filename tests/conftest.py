import os
import shutil

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_data_folder(tmp_path_factory):
    """Keep the default state folder away from the real one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def require():
    """`require("postfix", root=True)` skips where something is missing, and fails under CI."""

    def check(*programs, root=False):
        missing = [name for name in programs if not shutil.which(name)]
        if root and os.geteuid() != 0:
            missing.append("root")
        if missing:
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"needs {' and '.join(missing)}")

    return check
