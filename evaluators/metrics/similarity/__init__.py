"""How like its references a text or a program is."""
