"""The ledger, which keeps the record of every attempt and adds records up for reports: in memory, SQL or Redis.

`columns.py` takes from a record what reports need, `query.py` says which records a report wants, and `totals.py` adds
them up.
"""
