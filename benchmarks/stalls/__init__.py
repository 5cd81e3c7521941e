"""The longest stall of the event loop during large work, through the library and through the gateway.

While a loop is stalled, every other request and stream on it waits. A ticker task on the same loop measures the stall.
The upstream and the gateway's caller are in other processes.
"""
