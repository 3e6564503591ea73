"""`run` and `status`: plans of many models and evaluations."""
