"""The program that runs a hosted agent in a process of its own.

It runs under the user's interpreter, Python 3.10 or later, where Isthmus is not installed. So it imports only the
standard library, its own modules by relative name, and the one framework that the agent belongs to.
"""
