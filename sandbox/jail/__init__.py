"""The code inside the jail. It imports only the standard library."""
