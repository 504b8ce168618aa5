"""The store: files, receipts, manifests, commits and leases. Private."""
