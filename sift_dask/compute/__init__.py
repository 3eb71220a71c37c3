"""Where tasks run: threads, a local cluster or a scheduler."""
