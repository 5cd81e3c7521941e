"""The endpoints that tell any caller about the gateway: its models and its health."""
