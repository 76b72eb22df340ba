"""DNS in memory, for a check that takes an `Ask`."""

from milter.checks.dns import Answer, Unanswered, is_name, is_within


class Zone:
    """`records` has each name's records, such as "A 192.0.2.1" or "TXT v=spf1 -all".

    Names within the `silent` domains get no answer, and nor do `silent` (kind, name) questions.
    """

    def __init__(self, records=None, silent=()):
        self.records, self.silent = records or {}, silent
        self.asked = []

    def __call__(self, kind, name):
        if not is_name(name):
            return Answer(exists=False)
        self.asked.append((kind, name))
        if any(each == (kind, name) or is_within(name, each) for each in self.silent):
            raise Unanswered
        pairs = [record.split(" ", 1) for record in self.records.get(name, ())]
        return Answer(tuple(value for each, value in pairs if each == kind), name in self.records)
