"""A message by its id, from the quarantine or from the history, and learning from it."""

from milter.checks import site_config
from milter.config.settings import Settings
from milter.config.stores import site_store
from milter.records.rows import storable
from spam_model.errors import PostsiftError
from spam_model.learning.learner import Learner
from spam_model.model.classifier import Model
from spam_model.model.file import load_model
from spam_model.store.folder import Store

MAX_SEARCHED_ROWS = 20


def kept_content(settings: Settings, given_id: str) -> bytes:
    """By our id or by Postfix's. Raises PostsiftError, which says why it is not there."""
    store, id_ = site_store(settings), storable(given_id.strip())
    if raw := _content(store, id_.upper()):
        return raw
    rows = store.history.find(MAX_SEARCHED_ROWS, term=id_) if id_ else []
    rows = [row for row in rows if id_.upper() in (row.id, row.queue_id.upper())]
    if len(ids := {row.id for row in rows}) > 1:
        raise PostsiftError(f"several messages had the queue id {id_}: {', '.join(sorted(ids))}")
    if not rows:
        raise PostsiftError(f"neither the history nor the quarantine has a message {id_!r}")
    if raw := _content(store, rows[0].id):
        return raw
    why = f"copies are kept for {settings.subject_days} days, and none of a refused recipient's"
    if settings.history_content != "message":
        why = 'to keep copies from now on, set history_content = "message"'
    raise PostsiftError(
        f"the history has the verdict on {id_}, but not the message: {why}. "
        "Learn it from its file, or use `postsift allow` or `postsift block` on its sender."
    )


def site_learner(settings: Settings) -> Learner:
    store = site_store(settings)
    return Learner(store, model_in_use(settings, store), site_config(settings))


def model_in_use(settings: Settings, store: Store) -> Model:
    return load_model(settings.model) if settings.model else store.models.load_current()


def _content(store: Store, id_: str) -> bytes | None:
    return store.quarantine.raw(id_) or store.contents.get(id_)
