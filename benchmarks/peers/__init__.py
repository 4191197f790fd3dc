"""The same workloads on other engines. Each module prints the seconds that `WORKLOAD N` took."""
