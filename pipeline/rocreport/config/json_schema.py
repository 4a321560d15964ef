"""The JSON Schemas of config and policy files, for editors."""

from rocreport.config.base import ConfigModel, JsonSchema
from rocreport.config.includes import EXTENDS_KEY

_EXTENDS_PROPERTY = {
    "type": "string",
    "description": "A file to inherit from. Mappings merge, gates merge by name, and waivers are concatenated.",
}


def build_json_schema(model: type[ConfigModel]) -> JsonSchema:
    """Return the schema of a `Config` or `Policy` file. It adds `extends`, which is resolved before validation."""
    schema = model.model_json_schema()
    definitions = schema["$defs"]
    for section in (schema, definitions.get("Policy", schema)):
        section["properties"][EXTENDS_KEY] = _EXTENDS_PROPERTY
    # A file with `extends` may inherit the required keys, and a gate with a `name` may inherit its metric.
    for section, alternative_key in ((schema, EXTENDS_KEY), (definitions["Gate"], "name")):
        if required_keys := section.pop("required", None):
            section["anyOf"] = [{"required": required_keys}, {"required": [alternative_key]}]
    return schema
