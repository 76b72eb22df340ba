"""Who taught what, and undoing it."""

from starlette.responses import Response

from milter.admin.taught import lessons_of, teacher_in_words
from milter.console.actions import corrections as actions
from milter.console.concealing import without_any_others
from milter.console.scope import scope_of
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
    changes = store.audit_log.about_corrections(each.key.hex() for each in shown)
    rows = []
    for correction, lesson in zip(shown, lessons_of(store.corrections, shown), strict=True):
        made = actions.changes_behind(correction, changes)
        rows.append(
            {
                "id": correction.id,
                "lesson": lesson._replace(subject=without_any_others(lesson.subject, scope)),
                "teacher": teacher_in_words(lesson.user),
                "change": made[-1] if made and scope.includes(scope_of(made[-1].domains)) else None,
                "is_mistake": correction.mistake,
                "may_forget": actions.may_forget(scope, correction),
            }
        )
    return visit.page("corrections", rows=rows, paging=paging, has_more=len(found) > PAGE_ROWS)


def forget(visit: Visit) -> Response:
    visit.session.tell(actions.forget(visit, whole_number(visit.field("id"))).summary)
    return visit.back("/corrections")
