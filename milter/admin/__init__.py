"""What the administrator's commands do. The daemon imports none of it."""

from pathlib import Path


def deploy_folder(name: str) -> Path:
    """A folder of deploy/. A wheel holds a copy of it; a checkout has it in its own place."""
    here = Path(__file__).parent
    return (here if (here / "deploy").is_dir() else here.parents[1]) / "deploy" / name
