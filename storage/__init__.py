"""Files that users bring, models' identities, and the run folder."""
