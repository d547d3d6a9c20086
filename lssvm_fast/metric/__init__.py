"""Learns a kernel's metric by maximizing the marginal likelihood."""
