"""scikit-learn estimators for linear models."""
