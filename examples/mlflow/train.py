"""Trains a classifier of wines, and has MLflow save it beside this file."""

import shutil
from pathlib import Path

import mlflow.sklearn
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

wines = load_wine(as_frame=True)
features = wines.data[["alcohol", "flavanoids", "color_intensity"]]
classifier = make_pipeline(StandardScaler(), LogisticRegression()).fit(features, wines.target)

folder, requirements = Path(__file__).with_name("model"), Path(__file__).with_name("requirements.txt")
shutil.rmtree(folder, ignore_errors=True)
mlflow.sklearn.save_model(classifier, folder, input_example=features[:1], pip_requirements=str(requirements))
print(f"Saved {folder}")
