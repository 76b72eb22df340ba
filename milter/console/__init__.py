"""The web console: a process of its own, over the same functions as the commands.

A request passes `guard`, and `app` turns it into a `Visit` by someone who is logged in. A function
of `pages` then answers it in a thread. All that it shows or changes goes through that account's
`Scope`, and each change through `actions`, which records it.
"""
