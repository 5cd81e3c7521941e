"""What Segue reports about its own work: the ledger, logs, metrics and traces.

Each attempt ends with a record. `Recorder` passes it to the ledger, the log, the metrics and the user's hooks. Each of
these readers has its own `RecordQueue`, so that no call waits for them.
"""
