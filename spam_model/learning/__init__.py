"""Corrections that act at once, without training.

A correction's sketch lets near copies of the message be recognised (`sketches`, `near_copies`,
`probe_index`). Beyond those, spam raises mail that is like it (`resemblance`), and wanted mail
lowers its sender's (`weights`); `tables` keeps both for each audience.
`audiences` and `agreement` say whose mail it acts on, and `reach` and `destinations` which of that
mail it is about. `learner` writes all this to the store. `snapshot` follows the store's changes in
memory, and `scores` applies a snapshot to the model's score.

A large store has snapshot files (`corrections_file`, `table_files`, `filed_map`), which `filing`
writes. `follower` keeps a snapshot up to date, and leaves in those files all that they hold.

Several corrections on one sender (`origins`) make a user's choice of that sender (`choices`).
`own_view` applies those, with replies and correspondents.
"""
