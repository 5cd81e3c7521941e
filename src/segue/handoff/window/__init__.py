"""Fitting a long history into a model's window."""
