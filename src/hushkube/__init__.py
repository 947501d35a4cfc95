"""A Kubernetes cluster that is silent when nothing changes.

The command line, the HTTP API and the link protocol are public. Every module here is internal.
"""

__version__ = "0.1.0"
KUBERNETES_VERSION = "v1.34.3"
