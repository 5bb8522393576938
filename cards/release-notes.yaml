kind: conversation
description: >-
  Checks TypeScript, JavaScript or Python source, then writes release notes for it with the known issues. Send the code
  in a fenced block or as files, and say what changed.
visibility: public
members: [code-review, doc-writer]
flow: pipeline
