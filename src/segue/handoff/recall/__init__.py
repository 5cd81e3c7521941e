"""Finding the older turns that bear on a question.

`passages` cuts messages into passages, and `terms` turns their text into search terms. `index` holds both, `search`
ranks the passages for a question, and `quotes` writes the chosen ones out for the model.
"""
