"""What `postsift setup`, `doctor` and `demo` do. The daemon imports none of it."""
