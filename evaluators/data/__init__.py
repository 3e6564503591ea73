"""What is in the training data: copies, leaked test items, and documents that can go."""
