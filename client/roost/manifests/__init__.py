"""Seldon's, Kubeflow's and Roost's own manifests, read into roost.v1 objects and written back.

`reader` is the way in and `formats` the way out. Each kind has one module, which does both directions.
"""
