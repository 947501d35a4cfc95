"""The built-in Ingress controller and its HTTP proxy, which reaches pods through the local nodes' network."""
