# Settings for this home. Every key is optional; `isthmus check` finds mistakes.
a2a:
  default_agent: code-review   # answers at the gateway's root URL when a request names no skill
