"""What `compare` and `report` share: reading run folders."""
