"""Checks reports against docs/report.schema.json."""

import importlib
import json
from pathlib import Path

SCHEMA = json.loads((Path(__file__).parents[2] / "docs" / "report.schema.json").read_text())


def closed(schema):
    """The published schema allows later members. This one allows only those that it describes."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {name: closed(value) for name, value in schema.items()}
    # The report extends a job, so a job is closed where it is used.
    if schema.get("$ref") == "#/$defs/job" or ("required" in schema and schema is not SCHEMA["$defs"]["job"]):
        copy["unevaluatedProperties"] = False
    return copy


def violations(report: dict, schema: dict) -> list[str]:
    validator = importlib.import_module(
        "jsonschema"
    ).Draft202012Validator  # not all who collect the tests have it
    validator.check_schema(schema)
    return [f"{error.json_path}: {error.message}" for error in validator(schema).iter_errors(report)]


def expect_to_fit_the_schema(report: dict) -> None:
    found = violations(report, SCHEMA) + violations(report, closed(SCHEMA))
    if found:
        raise AssertionError("\n".join(found))
