import subprocess
import sys

PROGRAM = """
import sys
from isthmus.adapters.chain.extra import require
from isthmus.gateway.agents.schemas import violation

before = sys.getrecursionlimit()
require("This")
import isthmus.adapters.chain.signing, isthmus.adapters.chain.transactions

print(sys.getrecursionlimit() == before, violation({"$ref": "#"}, 1))
"""


def test_with_the_libraries_loaded_endless_recursion_is_still_an_error_and_no_crash():
    ran = subprocess.run([sys.executable, "-P", "-c", PROGRAM], capture_output=True, text=True, timeout=120)
    assert (ran.returncode, ran.stdout.partition(",")[0]) == (0, "True the schema is not valid"), ran.stderr
