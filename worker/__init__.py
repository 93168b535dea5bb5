"""Takes jobs from RQ, scores them and writes the results back."""
