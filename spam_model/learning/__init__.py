"""Corrections that act at once, without training.

A correction does two things. Its sketch lets near copies of the message be recognised
(`near_copies`), and it adds to the wide part's weights (`weights`, `tables`). `audiences` and
`agreement` say whose mail it acts on, and `reach` and `destinations` which of that mail it is
about. `learner` writes all this to the store, and `snapshot` applies it to scores.
"""
