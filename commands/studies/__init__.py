"""What the commands that train share: their data, and the fine-tunes of `select`."""
