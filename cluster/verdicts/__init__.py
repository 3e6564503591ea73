"""`compare` and `report`, which read run folders."""
