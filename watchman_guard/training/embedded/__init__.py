"""Training the embedded classifier. docs/training.md describes the steps."""
