"""Fill-in accuracy: the last word of a text, or a marked blank."""
