from contextlib import suppress

import jsonschema
import msgspec
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from isthmus.adapters.mcp.server.tools import TASK_TOOLS, check_json, declared, properties_of
from isthmus.gateway.agents.offers import Offer
from isthmus.gateway.errors import Refusal
from isthmus.gateway.kinds.python.card import PythonCard

seeded = settings(
    derandomize=True, deadline=None, database=None, max_examples=300, suppress_health_check=list(HealthCheck)
)
words = st.text(max_size=6) | st.sampled_from(["aGk=", "a.txt", "\ud800", "\0", "data:,"])
scalars = st.none() | st.booleans() | st.integers() | st.floats() | words
values = scalars | st.lists(scalars, max_size=2) | st.dictionaries(words, scalars, max_size=2)
files = st.lists(st.fixed_dictionaries({"name": words}, optional={"text": words | values, "base64": words}), max_size=2)
OFFER = Offer.of_card(PythonCard.model_construct(name="echo", description="Echoes."))


@seeded
@given(st.dictionaries(st.sampled_from(sorted(properties_of(OFFER))), words | files | values, max_size=3))
def test_a_cards_arguments_give_parts_that_can_be_stored_or_a_refusal(arguments):
    with suppress(Refusal):
        check_json(arguments, 64)
        parts = OFFER.parts(declared("echo", properties_of(OFFER), arguments))
        assert len(msgspec.json.decode(msgspec.json.encode(parts))) == len(parts) > 0


@seeded
@given(
    st.sampled_from(sorted(TASK_TOOLS)),
    st.fixed_dictionaries({"task_id": words | values}, optional=dict.fromkeys(["message", "data", "offset"], values)),
)
def test_a_task_tools_arguments_fit_its_schema_or_are_refused(name, arguments):
    schema = TASK_TOOLS[name]["inputSchema"]
    with suppress(Refusal):
        check_json(arguments, 64)
        jsonschema.validate(declared(name, schema["properties"], arguments), schema)
