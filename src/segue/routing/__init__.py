"""One call from request to reply: routes, health, limits, and the attempt loop."""
