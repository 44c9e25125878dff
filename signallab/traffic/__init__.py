"""Traffic that a relay captured: masking it, decoding it and writing it as pcap."""
