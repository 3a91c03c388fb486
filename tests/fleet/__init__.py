"""Many tables, unattended: patterns, routes, and a config that changes while the worker runs."""
