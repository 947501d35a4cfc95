"""The kubelet's eviction of pods: when the node runs short, and when a pod's files exceed its limits."""
