import asyncio
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isthmus.gateway.errors import Stopped
from isthmus.gateway.kinds.review.review import MOST_CHARACTERS, review
from isthmus.gateway.tasks.parts import File
from isthmus.review import agent

TYPESCRIPT = """function add(a: any, b: any): any {
  console.log(a);
  // console.log(b)
  console.log("console.log(b)");
  return a + b;
}
"""
PYTHON = '''from typing import Any

def add(a: Any, b: list[Any]) -> Any:
    """print(a)"""
    print(a, "\\d")
    return a + b  # print(b)
'''
SOURCES = [
    ("ts", TYPESCRIPT, 85, [(1, "warning"), (2, "warning"), (4, "warning")]),
    ("py", PYTHON, 90, [(3, "warning"), (5, "warning")]),
    ("js", "console.log(1)", 95, [(1, "warning")]),
    ("py", "print('console.log(1)')", 95, [(1, "warning")]),
    ("js", "total = add(1, 2)", 100, []),
    ("jsx", "const A = () => <p onClick={() => console.log(1)}>console.log(2)</p>;", 95, [(1, "warning")]),
    ("tsx", "const A = (p: any) => <B<any> x={p as any} />;", 95, [(1, "warning")]),
    ("ts", "export type * from 'a';\ninterface A<in T = never, out U = T> { a: T }", 100, []),
    ("ts", "let a: import('a').B<C>[];", 100, []),
    ("js", "const f = self => {\n  self.a();\n  self.b();\n};", 100, []),
    ("ts", "const n = <number>value;", 100, []),
    ("js", "const a = 1;\nconst b = (2;\nconsole.log(a);", 75, [(2, "error"), (3, "warning")]),
    ("py", "import os\n\ndef f(x)\n    return x\n", 80, [(3, "error")]),
    ("py", "improt os\ndef f():\n    pass\n", 80, [(1, "error")]),
    ("py", "def f():\n    a = 1\n      b = 2\n", 80, [(3, "error")]),
    ("py", 'print "old"', 80, [(1, "error")]),
    ("py", "type Pair[T] = tuple[T, T]\ndef first[T](p: Pair[T]) -> T:\n    return p[0]\n", 100, []),
]
WRAPPINGS = [
    "{code}",
    "Review this: {code}",
    "review: {code}",
    "Hi! Can you check this? It's from app.ts: {code}",
    "Hello,\nplease review the code below.\n\n{code}\n\nLet me know what you think.\nThanks!",
    "请审查这段代码：\n{code}",
    "```\n{code}\n```",
    "Review this:\n\n```{label}\n{code}\n```\nIs it fine?",
    "Review this: ```{label}\n{code}```",
    "~~~~{label} title=x\n{code}\n~~~~",
    "Unclosed:\n```{label}\n{code}",
    "```bash\nnpm test\n```\n```{label}\n{code}\n```",
]


def found(*args, **kwargs):
    return [(issue["line"], issue["severity"]) for issue in review(*args, **kwargs).data["issues"]]


@pytest.mark.parametrize(("label", "code", "score", "issues"), SOURCES)
def test_the_same_source_gets_the_same_review_however_it_is_sent(label, code, score, issues):
    report, data = review(code)
    assert (data["score"], found(code)) == (score, issues)
    assert f"{score}/100" in report
    assert all(list(issue) == ["line", "severity", "message"] for issue in data["issues"])
    for wrapping in WRAPPINGS:
        assert review(wrapping.format(code=code, label=label)).data == data, wrapping
    windows = code.replace("\n", "\r\n")
    assert review(windows).data == data
    for name in (f"src/a.{label.upper()}", "a.txt", None):
        for content in (code.encode(), windows.encode("utf-16"), windows.encode("utf-8-sig")):
            assert review("Please review this file.", files=[File(name, content)]).data == data
    assert review(data={"code": code, "language": label}).data == review(data={"code": code}).data == data


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("console?.log(1); console.log?.(2); console['log'](3); console!.log(4)", 4),
        ("window.console.log(1); globalThis.console.log(2); (console as any).log(3)", 3),
        ("console\n  .log(console.log(1))", 2),
        ("const t = `console.log(1) ${console.log(2)}`;", 1),
        ("/* console.log(1) */ const r = /console.log(2)/, s = 'console.log(3)';", 0),
        ("console.error(1); logger.log(2); my.console.log(3); const f = console.log; console[log](4); print(5);", 0),
        ("import pprint\npprint.pprint(1)\nself.print(2)\nx = f'{print(3)} print(4)'", 1),
    ],
)
def test_only_real_debug_calls_count(code, count):
    assert review(code).data["score"] == 100 - 5 * count


@pytest.mark.parametrize(
    "third",
    [
        "let c: any[];",
        "let c: Map<string, any>;",
        "let c = d as any;",
        "let c = <any>d;",
        "type C = string | any;",
        "interface C { [key: string]: any }",
        "function c<T = any>() {}",
        "let c: () => any;",
        "class C { d?: any }",
        "try {} catch (e: any) {}",
    ],
)
def test_a_third_any_in_any_position_warns_once(third):
    two = "let a: any, b: any; // any\nconst any = Promise.any(['any']);\n"
    assert found(two) == []
    assert found(two + third) == found(two + third + third) == [(1, "warning")]


@pytest.mark.parametrize(
    ("head", "line", "tail"),
    [("function f() {", "  g();", "}"), ("const f = () => {", "  g();", "};"), ("def f():", "    g()", "    g()")],
)
def test_a_function_over_fifty_lines_is_noted_for_free(head, line, tail):
    assert found("\n".join([head, *[line] * 48, tail])) == []
    long = "\n".join([head, *[line] * 49, tail])
    assert (found(long), review(long).data["score"]) == ([(1, "info")], 100)


@pytest.mark.parametrize(
    ("code", "errors"),
    [
        ("function f() {\n  if (a) {\n    g();\n  return 1;\n}\nfunction h() {\n  return 2;\n}\n", 1),
        ("function f()\n  const a = 1;\n  if (a) { g(); }\n}\n", 1),
        ("const s = 'open;\nconst t = 2;\n", 1),
        ("const a = (1;\nconst b = 2;\nconst c = (3;\n", 2),
        ("def f(:\n    return [1,\n\ndef g():\n    pass\n", 1),
    ],
)
def test_errors_are_counted_by_mistake(code, errors):
    assert review(code).data["score"] == 100 - 20 * errors


def test_the_score_stops_at_zero_and_a_long_list_is_whole_in_the_data():
    report, data = review("console.log(1);\n" * 150)
    assert (data["score"], len(data["issues"])) == (0, 150)
    assert "50 more" in report


def test_several_sources_are_named_and_what_was_skipped_is_said():
    files = [File("a.ts", TYPESCRIPT.encode()), File("b`\n# c.go", b"package main"), File("d.png", b"\x89PNG")]
    report, data = review("```py\nprint(1)\n```\nand\n~~~\n\nconsole.log(1)\n~~~", files=files)
    assert data["score"] == 75
    assert [(issue["file"], issue["line"]) for issue in data["issues"][:3]] == [
        ("block 1", 1),
        ("block 2", 2),
        ("a.ts", 1),
    ]
    assert "- `b' # c.go` is in a language that is not supported (go)." in report
    assert "`d.png` is not UTF-8" in report


@pytest.mark.parametrize(
    ("message", "line"),
    [
        ('def f():\n    """Use:\n\n    ```js\n    console.log(1)\n    ```\n    """\n    print(1)\n', 8),
        ('"""\nTitle\n~~~\n"""\nprint(1)', 5),
        ("/**\n * ```js\n * f()\n * ```\n */\nconsole.log(1);", 6),
        ("```python\nconst a = 1;\nconsole.log(a);\n```", 2),
        ("1. This one:\n   ```py\n   if a:\n       print(a)\n   ```", 2),
        ("Review this: `console.log(1)`", 1),
        ("can you check `const x = 1; console.log(x)` in `main` for me", 1),
        ("Look at ```console.log(1)``` please", 1),
    ],
)
def test_awkward_messages(message, line):
    assert found(message) == [(line, "warning")]


@pytest.mark.parametrize(
    "message",
    [
        "",
        "hello",
        "yes or no",
        "Can you review my code?",
        "Why does console.log(x) print twice?",
        "let me know if you can help",
        "你好",
        '{"a": 1}',
        "```js\n```",
        "```rust\nlet a = 1;\n```",
        'package main\n\nfunc main() {\n\tvar a = 1\n\tfmt.Println("a")\n}',
        'fn main() {\n    let a = 1;\n    println!("{}", a);\n}',
        "public class A {\n  public static void main(String[] a) {\n    System.out.println(1);\n  }\n}",
        "#include <stdio.h>\nint main(void) {\n  return 0;\n}",
        "def greet(name)\n  puts name\nend",
        "SELECT a FROM b WHERE c = 1;",
    ],
)
def test_prose_and_other_languages_get_a_message_and_no_score(message):
    with pytest.raises(Stopped, match=r"no code to review.*TypeScript, JavaScript or Python"):
        review(message)


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ({"data": {"code": 5}}, "must be strings"),
        ({"files": [File("a.ts", url="file:///a.ts")]}, "not fetched"),
        ({"files": [File("a.ts", b"")]}, "is empty"),
        ({"text": "x" * (MOST_CHARACTERS + 1)}, "too much"),
    ],
)
def test_bad_input_names_its_cause(sent, cause):
    with pytest.raises(Stopped, match=cause):
        review(**sent)


def test_parsing_gives_up_when_its_time_is_spent(monkeypatch):
    monkeypatch.setattr("isthmus.gateway.kinds.review.syntax._PARSE_SECONDS", -1)
    with pytest.raises(Stopped, match="too many syntax errors"):
        review(TYPESCRIPT)


def test_depth_is_no_obstacle():
    assert found("const a = " + "[" * 20_000 + "console.log(1)" + "]" * 20_000) == [(1, "warning")]
    assert found("import a\nb = " + "1 + " * 20_000 + "print(1)") == [(2, "warning")]


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.sampled_from([*"\n\r\t\0 (){}`'\"#:=é\ud800\u2028", "```", "def f", "const a", "Review this"])))
def test_any_text_gets_a_score_or_a_message(pieces):
    text = "".join(pieces)
    for sent in ({"text": text}, *({"data": {"code": text, "language": label}} for label in ("py", "ts"))):
        try:
            report, data = review(**sent)
        except Stopped as stopped:
            assert "no code to review" in str(stopped)
        else:
            assert f"{data['score']}/100".encode() in report.encode()


@pytest.mark.parametrize("padding", [0, 5000])
def test_the_agent_answers_with_the_report_then_its_data(padding):
    text, data = asyncio.run(agent(SimpleNamespace(text=TYPESCRIPT + "\n" * padding, data=None, files=())))
    assert text.text.startswith("# Code review: 85/100")
    assert data.data["score"] == 85
