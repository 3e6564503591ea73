"""What `prune` and `prune-study` share."""
