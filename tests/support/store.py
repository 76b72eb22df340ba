"""A store whose test may look at its files."""

from spam_model.store.folder import Store


class StoreAt(Store):
    def __init__(self, path):
        super().__init__(path)
        self.path = path
