"""What gives the ranker its candidates and features, and the data that it is built from."""
