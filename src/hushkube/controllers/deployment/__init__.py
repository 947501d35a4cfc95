"""Deployments: rolling pods from one ReplicaSet to the next."""
