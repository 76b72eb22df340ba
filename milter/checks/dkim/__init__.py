"""DKIM (RFC 6376, 8301 and 8463): which domains vouch for a message. Sections are RFC 6376's.

`message` does all that needs no key, and `keys` the rest.
"""
