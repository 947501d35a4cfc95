"""The kernel's packet filter, spoken to by netlink. The numbers are those of `linux/netfilter/nf_tables.h`."""
