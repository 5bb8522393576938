"""The types of value that a home's files hold, the settings, and how a fault in a file is reported."""
