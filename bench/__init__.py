"""Benchmarks beside peers, and the throughput regression gate."""
