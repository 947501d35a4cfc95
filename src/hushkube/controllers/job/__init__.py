"""Jobs: running pods to completion, and counting each exactly once."""
