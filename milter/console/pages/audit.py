"""Every change that was made here, with who made it, and undoing one."""

from starlette.responses import Response

from milter.admin.ages import plural
from milter.console.actions import undoing
from milter.console.index.query import MAX_CHARACTERS
from milter.console.scope import scope_of
from milter.console.visit import PAGE_ROWS, Visit, whole_number
from spam_model.errors import PostsiftError


def show(visit: Visit) -> Response:
    """A domain's administrator sees the changes of those accounts that reach no further."""
    audit_log, paging, seen = visit.site.store.audit_log, visit.paging(), None
    if not visit.scope.is_site:
        seen = [each for each in audit_log.domains() if visit.scope.includes(scope_of(each))]
    found = audit_log.newest(PAGE_ROWS + 1, paging.start, seen, visit.asked("q")[:MAX_CHARACTERS])
    return visit.page(
        "audit", rows=found[:PAGE_ROWS], paging=paging, has_more=len(found) > PAGE_ROWS
    )


def undo(visit: Visit) -> Response:
    done = []
    for number in reversed(visit.fields("change")[:PAGE_ROWS]):
        try:
            done.append(undoing.undo(visit, whole_number(number)))
        except PostsiftError as error:
            visit.session.tell(str(error), "error")
    if done:
        several = f"Undone: {plural(len(done), 'mark')}. No mail has moved."
        visit.session.tell(several if len(done) > 1 else done[0].summary)
    return visit.back("/audit")
