"""How Segue scales: with the size of the input, across its interfaces, and over many calls."""
