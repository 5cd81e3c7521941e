"""The web page for the operator: its files, and the endpoint that serves them."""
