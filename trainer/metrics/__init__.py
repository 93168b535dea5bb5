"""Ranking metrics, the metrics job and the reports."""
