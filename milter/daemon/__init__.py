"""The processes of `postsift serve`: a supervisor, and the workers that it forks."""
