"""Estimators with scikit-learn's protocol."""
