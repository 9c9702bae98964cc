#!/usr/bin/env python3
"""Prints TypeScript's types for drover.v1 as the web UI's bridge speaks it. It needs buf."""

from collections.abc import Iterator

from reference import PACKAGE, Descriptor, read_files

NUMBERS = {"TYPE_DOUBLE", "TYPE_FLOAT", "TYPE_INT32", "TYPE_INT64", "TYPE_UINT32", "TYPE_UINT64"}
PLAIN = {"TYPE_BOOL": "boolean", "TYPE_STRING": "string", "TYPE_BYTES": "string", **dict.fromkeys(NUMBERS, "number")}
# Protobuf lets any message be left out. These, and times, are the ones that the gateway does leave out.
SOMETIMES_ABSENT = {"BlockDiff", "Children", "Drain", "Failure", "JobRestart", "TaskExit", "Unplaced"}


def local(full_name: str) -> str:
    return full_name.rpartition(".")[2]


def type_of(field: Descriptor) -> str:
    if field.get("typeName", "").startswith(".google."):
        return "string"
    return PLAIN.get(field["type"]) or local(field["typeName"])


def declare_field(field: Descriptor, maps: dict[str, Descriptor]) -> str:
    name, kind = field["jsonName"], type_of(field)
    if kind in maps:
        return f"{name}: Record<string, {type_of(maps[kind]['field'][1])}>"
    if field["label"] == "LABEL_REPEATED":
        return f"{name}: {kind}[]"
    may_be_absent = (
        "oneofIndex" in field or kind in SOMETIMES_ABSENT or field.get("typeName", "").startswith(".google.")
    )
    return f"{name}{'?' if may_be_absent else ''}: {kind}"


def declare(file: Descriptor) -> Iterator[str]:
    for enum in file.get("enumType", []):
        yield f"type {enum['name']} = {' | '.join(repr(value['name']) for value in enum['value'])};"
    for message in file.get("messageType", []):
        maps = {entry["name"]: entry for entry in message.get("nestedType", [])}
        fields = "; ".join(declare_field(field, maps) for field in message.get("field", []))
        yield f"interface {message['name']} {{ {fields} }}"
    for service in file.get("service", []):
        for method in service["method"]:
            sides = f"request: {local(method['inputType'])}; response: {local(method['outputType'])}"
            yield f"interface Calls {{ '{service['name']}/{method['name']}': {{ {sides} }} }}"


def main() -> None:
    lines = [line for file in read_files() for line in declare(file.descriptor)]
    print(f"// {PACKAGE}, written by proto/typescript.py.", "declare namespace api {", *lines, "}", sep="\n")


if __name__ == "__main__":
    main()
