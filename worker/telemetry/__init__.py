"""What a worker has done, and its export to Prometheus."""
