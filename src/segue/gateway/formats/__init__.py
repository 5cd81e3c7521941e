"""The API formats that callers speak. Each format has a package that parses a request and writes a response.

This is the reverse of `segue.wire`, which writes requests to providers and parses their responses.
"""
