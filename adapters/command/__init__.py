"""The `command` kind: any program, with the message on stdin and the answer on stdout."""
