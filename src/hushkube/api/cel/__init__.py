"""The Common Expression Language, as Kubernetes 1.34 means it. `program` is the way in.

Import it inside the function that first needs it, so that a cluster without expressions never loads it.
"""
