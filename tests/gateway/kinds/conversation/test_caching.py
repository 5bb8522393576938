from benchmarks.caching import MODELS, POLICIES, cards, input_costs
from tests.support.conversations import served


def test_caching_saves_30_per_cent_of_input_at_6_turns_and_70_at_30(tmp_path, model):
    with served(tmp_path, model, cards(model), POLICIES) as client:
        for turns, saving in ((6, 0.3), (30, 0.7)):
            billed, uncached = input_costs(client, model, MODELS[0], turns)
            assert 0 < billed <= uncached * (1 - saving)
