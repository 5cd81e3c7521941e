"""The values that every other package shares, and the bridge from sync code to the async logic."""
