kind: python
entry: isthmus.review:agent
visibility: public
description: >-
  Checks TypeScript, JavaScript or Python source for syntax errors, leftover console.log or print calls, overuse of
  `any`, and functions over 50 lines. Send the code itself: bare, in a fenced block, or as files. Returns a score out
  of 100 and each issue with its line. It uses a parser, not a model, so it is free and does not judge logic.
skills:
  - id: code-review
    name: Review code
    description: Scores source code out of 100, less 20 for each syntax error and 5 for each warning.
    tags: [code-review, typescript, javascript, python]
    examples:
      - "Review this: function add(a: any, b: any): any { console.log(a); return a + b; }"
      - "```python\ndef greet(name):\n    print('Hello', name)\n```"
