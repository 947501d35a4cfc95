"""The URLs that hushkube adds to the Kubernetes API, apart from the link's."""

REQUESTS_PATH = "/hushkube/v1/requests"
OVERVIEW_PATH = "/hushkube/v1/overview"
BACKUP_PATH = "/hushkube/v1/backup"
TESTING_PATH = "/hushkube/v1/testing/"

OWN_CLIENT = "hushkube-testing"
"""The user agent of a test's own set-up and checks, which are neither counted nor made to fail."""
