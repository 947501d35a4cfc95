"""Written by `python scripts/generate_cri.py KUBELET CONTAINERD`."""
