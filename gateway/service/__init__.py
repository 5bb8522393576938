"""What callers, approvers and operators can do. Every protocol decodes to these calls."""
