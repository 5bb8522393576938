"""What the core asks of a model, and what a call to one costs."""
