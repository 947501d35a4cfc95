"""Named clusters in the background: `hushkube start`, `stop`, `delete`, `list` and `logs`."""
