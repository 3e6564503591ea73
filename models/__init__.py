"""Models: running them on this node, and training small ones."""
