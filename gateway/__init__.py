"""The core. It knows no wire protocol, database driver or web framework."""
