"""Connecting postsift to Dovecot, and examining that connection."""
