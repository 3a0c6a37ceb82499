"""The checkpoint store: leases, positions and decided commits."""
