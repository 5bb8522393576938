"""An agent whose question has one field of each kind."""

from isthmus import Data, Run, Text

FIELDS = {
    "name": {"type": "string", "title": "<b>Name</b>"},
    "price": {"type": "number", "minimum": 1},
    "insured": {"type": "boolean"},
    "cabin": {"type": "string", "oneOf": [{"const": "y", "title": "Economy"}, {"const": "j", "title": "Business"}]},
    "meals": {"type": "array", "items": {"type": "string", "enum": ["lunch", "tea", "dinner"]}, "default": ["tea"]},
    "remark": {"type": "string"},
}


async def booker(run: Run):
    answer = await run.ask([Text("Your booking?"), Data({"schema": {"type": "object", "properties": FIELDS}})])
    return Data(answer.data)
