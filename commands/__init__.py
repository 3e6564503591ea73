"""One module for each command: settings go in, and a Result comes out."""
