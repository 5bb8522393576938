"""What a bundle runs on the desktop. It starts before anything is installed, so it uses only the standard library."""
