"""`metrics.k8s.io`, which upstream leaves to metrics-server."""
