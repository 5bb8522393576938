"""How a rule refuses a request."""

import json
from functools import cache


class Rejected(Exception):
    def __init__(self, message, status=400, code=None, param=None):
        super().__init__(message)
        self.status, self.code, self.param = status, code, param


def need(condition, message, status=400, code=None, param=None):
    if not condition:
        raise Rejected(message, status, code, param)


def fields(value, where, required, optional=""):
    """`required` and `optional` are names with spaces between them."""
    need(isinstance(value, dict), f"{where}: must be an object")
    for name in required.split():
        need(name in value, f"{where}.{name}: field required", code="missing_required_parameter", param=name)
    known = f"{required} {optional}".split()
    for name in value:
        need(name in known, f"{where}.{name}: extra inputs are not permitted", code="unknown_parameter", param=name)


def tool_schema(schema, where):
    """What both providers ask of any tool's schema, strict or not."""
    problem = _schema_problem(json.dumps(schema))
    need(not problem, f"{where}: JSON schema is invalid. It must match draft 2020-12: {problem}", param=where)


@cache
def _schema_problem(encoded):
    from jsonschema import Draft202012Validator

    errors = Draft202012Validator(Draft202012Validator.META_SCHEMA).iter_errors(json.loads(encoded))
    return next((error.message for error in errors), None)
