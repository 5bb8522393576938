"""What the operations commands do, on a home or over HTTP: each is defined once, with its route."""
