"""`python` agents whose results are large or awkward, and pictures for tests."""

import base64
import io
import json

from PIL import Image

from isthmus import Failed, File, Run
from isthmus.gateway.tasks.parts import Data, Text

NEEDLE = "The vault's code is 7421."


def picture(width, height):
    content = io.BytesIO()
    Image.new("L", (width, height)).save(content, "PNG")
    return content.getvalue()


def lines(count):
    return [f"Line {number} of a long report." if number != count // 2 else NEEDLE for number in range(count)]


async def large(run: Run):
    """Its message names the shape of the result."""
    rows = lines(35_000)
    match run.text:
        case "text":
            return "\n".join(rows)
        case "data":
            return {"rows": rows}
        case "file":
            return File("report.txt", "\n".join(rows))
        case "parts":
            return [Text("\n".join(rows[start : start + 50])) for start in range(0, len(rows), 50)]
    return "\n".join(lines(int(run.text)))


async def awkward(run: Run):
    dot, data = picture(30, 30), {"city": "Oslo", "degrees": 3}
    match run.text:
        case "twice":
            return [Text(json.dumps(data, indent=2)), Data(data)]
        case "wrapped":
            return [Text("Oslo is cold."), Data({"result": "Oslo is cold."})]
        case "base64":
            return [File("Oslo.png", dot), {"content": [{"type": "image", "data": base64.b64encode(dot).decode()}]}]
        case "wide":
            return File("wide.png", picture(9000, 30))
        case "damaged":
            return File("damaged.png", dot[:40])
        case "album":
            return [File(f"{number}.png", picture(number + 1, 1)) for number in range(120)]
        case "pdf":
            return File("broken.pdf", b"%PDF-1.4 and nothing more")
    await run.emit(File("screen.png", dot))
    raise Failed("The button was not found.")


def pdf(size):
    """The test server counts 2,500 tokens for every 37,500 bytes."""
    return File("report.pdf", b"%PDF-1.4" + b" " * size + b"%%EOF")


async def scanned(run: Run):
    return pdf(int(run.text))
