import sys

import pytest

from spam_model import errors
from spam_model.errors import PostsiftError
from spam_model.training import preconditions


@pytest.mark.parametrize(
    ("has_pip", "command"),
    [
        (True, "'/my env/python' -m pip install"),
        (False, "uv pip install --python '/my env/python'"),
    ],
)
def test_the_hint_installs_into_the_running_environment(monkeypatch, has_pip, command):
    monkeypatch.setattr(sys, "executable", "/my env/python")
    for module in (preconditions, errors):
        monkeypatch.setattr(module, "find_spec", lambda name: has_pip and name == "pip")
    with pytest.raises(PostsiftError) as raised, preconditions.needs_extra("training", ["keras"]):
        pass
    assert str(raised.value).endswith(f"{command} 'postsift[train]'")
