"""Backups. One is a zip archive of a state folder's files, whichever database it was taken from.

So any later release opens it with the migrations that it has for a state folder.
"""
