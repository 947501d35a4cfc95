"""The benchmarks of `hushkube bench`. They reach a cluster only through its API, so any Kubernetes will do."""
