"""The changes that a site has made to rspamd's configuration."""
