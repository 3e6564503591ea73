"""What the commands that train share: their data, initial model and recipe, and `select`'s fine-tunes."""
