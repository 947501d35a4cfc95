"""The containerd runtime, over CRI v1. Only it needs the libraries of the extra `hushkube[containerd]`."""
