"""The changes that the console makes. Each is checked against the scope, and recorded.

One that cannot be made raises PostsiftError. Each returns its entry in the audit log.
"""
