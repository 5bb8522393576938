"""Writing a home's YAML again with something taken out."""

import io
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import SafeRepresenter

from isthmus.gateway.config.values import Bare


class _Representer(SafeRepresenter):
    """Keeps each scalar quoted or bare as it was written, since that can change how it is read."""

    def represent_data(self, data: Any) -> Any:
        if isinstance(data, Bare):
            tag = self.serializer.resolver.resolve(ScalarNode, str(data), (True, False))
            return self.represent_scalar(tag, str(data))
        if isinstance(data, str):
            return self.represent_scalar("tag:yaml.org,2002:str", data, style='"')
        return super().represent_data(data)


def written(data: dict[str, Any]) -> bytes:
    """`data` is a `Document`'s."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    stream = io.BytesIO()
    yaml.dump(data, stream)
    return stream.getvalue()
