"""The endpoints that give data to the operator. All of them need an admin key."""
