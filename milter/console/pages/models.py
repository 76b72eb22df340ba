"""The model versions, and going back to one."""

from functools import cache

from starlette.responses import Response

from milter.admin import models
from milter.console.actions.recording import recorded
from milter.console.visit import Visit
from spam_model.errors import PostsiftError
from spam_model.model.file import STARTER, load_model
from spam_model.store.models import Version


def show(visit: Visit) -> Response:
    stored = visit.site.store.models
    current = stored.current()
    return visit.page(
        "models",
        rows=[(each, models.figures(each.info)) for each in stored.versions()],
        starter=(_starter(), models.figures(_starter().info)),
        current=current and current.name,
        is_held=stored.held(),
        fault=stored.fault(),
    )


def roll_back(visit: Visit) -> Response:
    """With no version, to the one before that which the page showed in use."""
    current = visit.site.store.models.current()
    if visit.field("current") != (current.name if current else ""):
        raise PostsiftError("another model has come into use meanwhile, so nothing has changed")
    with recorded(visit, "Rolled the model back.") as draft:
        in_use = models.roll_back(visit.site.settings, visit.field("version") or None)
        draft.amend(summary=f"Went back to {in_use}, and held promotion.")
    visit.session.tell(draft.change.summary)
    return visit.back("/models")


def release(visit: Visit) -> Response:
    with recorded(visit, "Let training promote new models again.") as draft:
        visit.site.store.models.release()
    visit.session.tell(draft.change.summary)
    return visit.back("/models")


@cache
def _starter() -> Version:
    model = load_model(STARTER)
    return Version(model.version, 0, None, "", model.info)
