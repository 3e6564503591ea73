"""The one loop: items go to a model, its outputs to a scorer, and both to the store."""
