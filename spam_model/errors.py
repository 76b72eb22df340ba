"""The one error that is meant for the administrator."""


class PostsiftError(Exception):
    """Bad input or a bad set-up. The text is one line that names the cause and the fix."""
