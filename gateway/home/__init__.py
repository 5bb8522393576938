"""The home folder: reading its YAML files into a catalog, and saying what is wrong with them."""
