"""Model versions, corrections and the history. No other package knows how they are stored.

Reading creates nothing. What exists but cannot be read raises PostsiftError.
"""
