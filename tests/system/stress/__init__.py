"""What the stress tests and the soak do to the daemon. See docs/stress.md."""
