"""scikit-learn estimators, thin shells over fit and fit_bags."""
