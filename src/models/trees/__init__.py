"""Storage and evaluation of tree ensembles."""
