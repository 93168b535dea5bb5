"""Reads the serving path's own work back as reasons."""

from rankq.shared.serving.explaining.explainer import Explainer

__all__ = ["Explainer"]
