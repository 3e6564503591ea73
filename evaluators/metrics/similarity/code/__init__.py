"""CodeBLEU and RUBY, on one analysis of a program."""
