"""What `postsift quarantine` does. The daemon's part is `milter.daemon.keeper`."""
