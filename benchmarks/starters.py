"""Starters that were built without one split, so that they can be measured on it."""

from pathlib import Path

from spam_model.model.classifier import Model
from spam_model.model.file import load_model, save_model
from starter.distillation import bundled_embedding


def starter_without(name: str, corpora: Path, starters: Path) -> Model:
    """Build it unless the folder `starters` holds it already."""
    path = starters / f"starter-without-{name}.model"
    if not path.exists():
        from starter.builder import build
        from starter.training_mail import gather

        starters.mkdir(parents=True, exist_ok=True)
        save_model(build(gather(corpora, without=name), bundled_embedding()).model, path)
    return load_model(path)
