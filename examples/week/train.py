"""Learns the price of a flat from its area, at the rate given, and saves that in model/."""

import sys

import joblib
from sklearn.linear_model import LinearRegression

rate, areas = float(sys.argv[1]), [30, 50, 80, 120]
joblib.dump(LinearRegression().fit([[area] for area in areas], [area * rate for area in areas]), "model/weights.joblib")
