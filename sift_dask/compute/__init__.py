"""Where tasks run: threads, a cluster or a batch queue, on CPUs and GPUs."""
