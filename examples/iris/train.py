"""Trains a classifier of irises, and saves it beside this file. Run it with `$(roost mlserver --install)`."""

from pathlib import Path

import joblib
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

features, species = load_iris(return_X_y=True)
file = Path(__file__).with_name("model.joblib")
joblib.dump(LogisticRegression(max_iter=500).fit(features, species), file)
print(f"Saved {file}")
