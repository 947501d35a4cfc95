"""Made by `python scripts/generate_roles.py KUBECONFIG`, from a running upstream cluster. Do not edit."""
