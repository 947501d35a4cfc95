"""The log on etcd, which several servers can share."""
