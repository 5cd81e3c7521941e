"""The readers of the attempt record: the ledger, logs, metrics and traces."""
