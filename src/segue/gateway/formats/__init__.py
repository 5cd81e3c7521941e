"""The API formats that callers speak: each reads a request and writes a response."""
