"""What is kept of outgoing mail: keyed hashes (`marks`), and counts for each login (`logins`).

It has a file of its own, since it is written with every message and can be lost without harm to
the models and corrections.
"""
