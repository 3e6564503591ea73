"""Settings, records and protocols that every other folder shares."""
