"""Fitting XGBoost, here or on a cluster."""
