"""What nodes, gateway and cloud share: traces, the wire, signal processing, detection and the LSNN."""
