#!/usr/bin/env python3
"""Writes docs/reference.md from the comments in drover/v1. With --check, fails if it is out of date. It needs buf."""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PROTO = Path(__file__).resolve().parent
PAGE = PROTO.parent / "docs/reference.md"
PACKAGE = "drover.v1"

# The field numbers of descriptor.proto, of which the path to a comment is made.
FILE_SYNTAX, FILE_MESSAGES, FILE_ENUMS, FILE_SERVICES = 12, 4, 5, 6
MESSAGE_FIELDS, MESSAGE_MESSAGES, MESSAGE_ENUMS, MESSAGE_ONEOFS = 2, 3, 4, 8
ENUM_VALUES = SERVICE_METHODS = 2

Descriptor = dict[str, Any]


class Element:
    """A part of a .proto file, which knows its comment."""

    def __init__(self, descriptor: Descriptor, comments: dict[tuple[int, ...], str], path: tuple[int, ...]) -> None:
        self.descriptor, self.comments, self.path = descriptor, comments, path
        self.name: str = descriptor["name"]
        self.comment = comments.get(path, "")

    def children(self, key: str, number: int) -> list["Element"]:
        found = self.descriptor.get(key, [])
        return [Element(child, self.comments, (*self.path, number, at)) for at, child in enumerate(found)]


def read_files() -> list[Element]:
    image = subprocess.run(["buf", "build", "-o", "-#format=json"], cwd=PROTO, check=True, stdout=subprocess.PIPE)
    files = []
    for file in json.loads(image.stdout)["file"]:
        if file["package"] == PACKAGE:
            places = [place for place in file["sourceCodeInfo"]["location"] if "leadingComments" in place]
            files.append(Element(file, {tuple(place["path"]): prose(place["leadingComments"]) for place in places}, ()))
    return sorted(files, key=lambda file: file.name)


def prose(comment: str) -> str:
    text = "\n".join(line.strip() for line in comment.strip().splitlines())
    return re.sub(r"`[^`]*`|([*<])", lambda found: "\\" + found[1] if found[1] else found[0], text)


def table(heads: list[str], rows: list[list[str]]) -> Iterator[str]:
    if rows:
        lines = [heads, ["---"] * len(heads), *rows]
        cells = [[" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines]
        yield "\n".join(f"| {' | '.join(line)} |" for line in cells)


def link(full_name: str) -> str:
    name = full_name.removeprefix(f".{PACKAGE}.")
    return f"`{name[1:]}`" if name == full_name else f"[{name}](#{name.replace('.', '').lower()})"


def field_type(field: Descriptor, maps: dict[str, Descriptor]) -> str:
    if entry := maps.get(field.get("typeName", "").rpartition(".")[2]):
        key, value = (field_type(part, {}) for part in entry["field"])
        return f"map of {key} to {value}"
    name = link(field["typeName"]) if "typeName" in field else field["type"].removeprefix("TYPE_").lower()
    if field["label"] == "LABEL_REPEATED":
        return f"repeated {name}"
    return f"optional {name}" if field.get("proto3Optional") else name


def describe_service(service: Element) -> Iterator[str]:
    def side(method: Descriptor, message: str, streaming: str) -> str:
        return ("stream " if method.get(streaming) else "") + link(method[message])

    rows = []
    for method in service.children("method", SERVICE_METHODS):
        request = side(method.descriptor, "inputType", "clientStreaming")
        response = side(method.descriptor, "outputType", "serverStreaming")
        rows.append([f"`{method.name}`", request, response, method.comment])
    yield from (f"### {service.name}", service.comment)
    yield from table(["Call", "Request", "Response", "Meaning"], rows)


def describe_message(message: Element, scope: str = "") -> Iterator[str]:
    nested = message.children("nestedType", MESSAGE_MESSAGES)
    maps = {inner.name: inner.descriptor for inner in nested if inner.descriptor.get("options", {}).get("mapEntry")}
    oneofs = message.children("oneofDecl", MESSAGE_ONEOFS)
    rows, choices = [], {}
    for field in message.children("field", MESSAGE_FIELDS):
        kind = field_type(field.descriptor, maps)
        if "oneofIndex" in field.descriptor and not field.descriptor.get("proto3Optional"):
            oneof = oneofs[field.descriptor["oneofIndex"]]
            choices[oneof.name] = f"`{oneof.name}` is at most one of its fields. {oneof.comment}".strip()
            kind += f", in `{oneof.name}`"
        rows.append([f"`{field.name}`", kind, field.comment])
    yield from (f"### {scope}{message.name}", message.comment)
    yield from table(["Field", "Type", "Meaning"], rows)
    yield from choices.values()
    for inner in nested:
        if inner.name not in maps:
            yield from describe_message(inner, f"{scope}{message.name}.")
    for enum in message.children("enumType", MESSAGE_ENUMS):
        yield from describe_enum(enum, f"{scope}{message.name}.")


def describe_enum(enum: Element, scope: str = "") -> Iterator[str]:
    yield from (f"### {scope}{enum.name}", enum.comment)
    values = enum.children("value", ENUM_VALUES)
    yield from table(["Value", "Meaning"], [[f"`{value.name}`", value.comment] for value in values])


def describe_package(files: list[Element]) -> Iterator[str]:
    yield f"# Reference: {PACKAGE}"
    yield (
        "Every call, message and enum of the [gRPC API](api.md). [common.proto](#commonproto) has the rules that hold\n"
        "for all of them. `proto/reference.py` writes this page from the comments in the .proto files: edit those."
    )
    services = [service for file in files for service in file.children("service", FILE_SERVICES)]
    yield from table(["Service", "Meaning"], [[link(f".{PACKAGE}.{it.name}"), it.comment] for it in services])
    for file in files:
        yield from (f"## {Path(file.name).name}", file.comments.get((FILE_SYNTAX,), ""))
        for service in file.children("service", FILE_SERVICES):
            yield from describe_service(service)
        for message in file.children("messageType", FILE_MESSAGES):
            yield from describe_message(message)
        for enum in file.children("enumType", FILE_ENUMS):
            yield from describe_enum(enum)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    only_check = parser.parse_args().check
    page = "\n\n".join(filter(None, describe_package(read_files()))) + "\n"
    if not only_check:
        PAGE.write_text(page, encoding="utf-8")
    elif PAGE.read_text(encoding="utf-8") != page:
        sys.exit("docs/reference.md is out of date: run proto/reference.py")


if __name__ == "__main__":
    main()
