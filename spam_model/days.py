"""Times are in seconds since 1970, and settings are in days."""

DAY_SECONDS = 24 * 3600
