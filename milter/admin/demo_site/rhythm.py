"""When mail comes: by the hour and the weekday, in local time."""

import time
from bisect import bisect_right
from itertools import accumulate

HOUR_SECONDS = 3600
WEEK_HOURS = 7 * 24
SATURDAY = 5
WEEKEND_SHARE = 0.35
OFFICE_HOURS = (1, 1, 1, 1, 1, 2, 3, 7, 14, 20, 21, 18, 12, 15, 19, 18, 14, 9, 5, 4, 3, 3, 2, 1)
SPAM_HOURS = (4, 4, 5, 5, 6, 6, 6, 7, 7, 7, 7, 6, 6, 6, 7, 7, 6, 6, 5, 5, 4, 4, 4, 4)


class Rhythm:
    def __init__(self, now: float, is_spam: bool) -> None:
        """Of the week that ends `now`."""
        self._start = now - WEEK_HOURS * HOUR_SECONDS
        middles = (self._start + (hour + 0.5) * HOUR_SECONDS for hour in range(WEEK_HOURS))
        self._sums = [0.0, *accumulate(_weight(time.localtime(each), is_spam) for each in middles)]

    def time_of(self, share: float) -> float:
        """When this share of the week's mail had come. It is at least 0, and less than 1."""
        due = share * self._sums[-1]
        hour = bisect_right(self._sums, due) - 1
        before, after = self._sums[hour : hour + 2]
        return self._start + (hour + (due - before) / (after - before)) * HOUR_SECONDS


def _weight(clock: time.struct_time, is_spam: bool) -> float:
    if is_spam:
        return SPAM_HOURS[clock.tm_hour]
    weight = OFFICE_HOURS[clock.tm_hour]
    return max(1, weight * WEEKEND_SHARE) if clock.tm_wday >= SATURDAY else weight
