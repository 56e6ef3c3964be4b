"""The web page and the metrics. Nothing here changes the cluster, and nothing here is imported without `--web`."""
