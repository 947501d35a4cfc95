"""A Kubernetes cluster that is silent when nothing changes.

The command line, the HTTP API, the link protocol and `hushkube.testing` are public. All other modules are internal.
"""

__version__ = "0.1.0"
KUBERNETES_VERSION = "v1.34.3"
