"""One file per backend, behind the `Classifier` protocol."""
