"""Who taught what, and undoing it."""

from starlette.responses import Response

from milter.admin.taught import lessons_of
from milter.console.actions import corrections as actions
from milter.console.actions.recording import scope_of
from milter.console.visit import PAGE_ROWS, Visit, whole_number

KINDS = {"": None, "spam": True, "wanted": False}
MAX_TERM_CHARACTERS = 320


def show(visit: Visit) -> Response:
    store, scope, paging = visit.site.store, visit.scope, visit.paging()
    found = store.corrections.newest(
        PAGE_ROWS + 1,
        spam=KINDS[visit.choice("label", KINDS)],
        domains=scope.domains,
        term=visit.asked("q")[:MAX_TERM_CHARACTERS],
        offset=paging.start,
    )
    shown = found[:PAGE_ROWS]
    # Several accounts speak as one administrator. The audit log knows which it was.
    changes = store.audit_log.about_corrections(each.key.hex() for each in shown)
    rows = []
    for correction, lesson in zip(shown, lessons_of(store.corrections, shown), strict=True):
        made = [
            each
            for each in changes
            if (each.correction, each.label) == (correction.key.hex(), lesson.label)
            and _speaks_as(each.domains, lesson.user)
        ]
        rows.append(
            {
                "id": correction.id,
                "lesson": lesson,
                "teacher": actions.teacher_in_words(lesson.user),
                "change": made[-1] if made and scope.includes(scope_of(made[-1].domains)) else None,
                "is_mistake": correction.mistake,
                "may_forget": actions.may_forget(scope, correction),
            }
        )
    return visit.page("corrections", rows=rows, paging=paging, has_more=len(found) > PAGE_ROWS)


def forget(visit: Visit) -> Response:
    visit.session.tell(actions.forget(visit, whole_number(visit.field("id"))).summary)
    return visit.back("/corrections")


def _speaks_as(domains: str, user: str | None) -> bool:
    return user in [f"@{each}" for each in domains.split()] if domains else user is None
