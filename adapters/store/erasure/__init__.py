"""Erasing what one caller said and was told."""
