"""A recommender and ranking service on Redis, RQ and XGBoost."""
