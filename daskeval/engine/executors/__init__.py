"""Where a batch runs: in a thread, on a cluster, or in a scan of partitions."""
