"""`run`: plans of many models and evaluations."""
