"""Every setting, declared once. The Python API and the command line are both made from these."""
