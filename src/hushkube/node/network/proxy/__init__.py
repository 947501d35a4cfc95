"""The service proxy, in place of kube-proxy."""
