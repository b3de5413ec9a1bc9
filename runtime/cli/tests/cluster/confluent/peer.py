"""Writes and reads one order with Confluent's own serializers.

Usage: peer.py BROKERS REGISTRY write|evolve|read FORMAT=TOPIC...

`evolve` writes it under a schema that has one more field. `read` fails unless the topic's first
record equals what `write` writes.
"""

import json
import sys
import tempfile
from datetime import UTC, date, datetime
from decimal import Decimal
from importlib import import_module
from importlib.resources import files
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from grpc_tools import protoc

HERE = Path(__file__).parent
BROKERS, REGISTRY_URL, ACTION, *TOPICS = sys.argv[1:]
REGISTRY = SchemaRegistryClient({"url": REGISTRY_URL})
IS_EVOLVED = ACTION == "evolve"
KEY = {"shop": "main street", "id": 7}
PLACED_AT = datetime(2024, 3, 14, 9, 5, 0, 123456, UTC)


def with_address(order, file, name, kind):
    subject = f"{TOPICS[0].split('=')[1]}-{file}"
    address = Schema((HERE / file).read_text(), kind)
    REGISTRY.register_schema(subject, address)
    return Schema(json.dumps(order), kind, [SchemaReference(name, subject, 1)])


def avro():
    schema = json.loads((HERE / "order.avsc").read_text())
    key_schema = json.loads((HERE / "key.avsc").read_text())
    order = {
        "id": 2**63 - 1,
        "total": Decimal("-123456789012345678901234567890123456.70"),
        "placed_at": PLACED_AT,
        "due": date(1969, 12, 31),
        "status": "PAID",
        "note": None,
        "seal": b"\x00\xff",
        "ship_to": {"city": "Zürich"},
        "lines": {"a": [1, "two"]},
    }
    if IS_EVOLVED:
        schema["fields"].insert(0, {"name": "gift", "type": "boolean", "default": False})
        key_schema["fields"].reverse()
        order["gift"] = True
    schemas = [json.dumps(key_schema), with_address(schema, "address.avsc", "shop.Address", "AVRO")]
    writers = [AvroSerializer(REGISTRY, it) for it in schemas]
    return [KEY, order], writers, [AvroDeserializer(REGISTRY)] * 2


def protobuf():
    folder = Path(tempfile.mkdtemp())
    text = (HERE / "order.proto").read_text()
    if IS_EVOLVED:
        text = text.replace("uint64 id = 1;", "uint64 id = 1; bool gift = 11;")
    (folder / "order.proto").write_text(text)
    includes = [f"-I{it}" for it in (folder, HERE, files("grpc_tools") / "_proto")]
    assert not protoc.main(
        ["", *includes, f"--python_out={folder}", "order.proto", "address.proto"]
    )
    sys.path.append(str(folder))
    module = import_module("order_pb2")
    order = module.Shop.Order(
        id=2**64 - 1,
        placed_at=PLACED_AT,
        seal=b"\x00\xff",
        ship_to={"city": "Zürich"},
        lines={-1: "a", 2: "b"},
        counts=[-3, 4],
        cash=False,
        **({"gift": True} if IS_EVOLVED else {}),
    )
    messages = [module.Key(**KEY), order]
    writers = [ProtobufSerializer(type(it), REGISTRY) for it in messages]
    return messages, writers, [ProtobufDeserializer(type(it)) for it in messages]


def json_schema():
    schema = json.loads((HERE / "order.json").read_text())
    order = {"id": 2**63 - 1, "ship_to": {"city": "Zürich"}}
    if IS_EVOLVED:
        schema["properties"]["gift"] = {"type": "boolean"}
        order["gift"] = True
    key_schema = Schema((HERE / "key.json").read_text(), "JSON")
    schemas = [key_schema, with_address(schema, "address.json", "address.json", "JSON")]
    writers = [JSONSerializer(it, REGISTRY) for it in schemas]
    return [KEY, order], writers, [JSONDeserializer(None, None, REGISTRY)] * 2


def main():
    for argument in TOPICS:
        name, topic = argument.split("=")
        formats = {"avro": avro, "protobuf": protobuf, "json-schema": json_schema}
        parts, writers, readers = formats[name]()
        contexts = [
            SerializationContext(topic, it) for it in (MessageField.KEY, MessageField.VALUE)
        ]
        if ACTION == "read":
            consumer = Consumer({"bootstrap.servers": BROKERS, "group.id": topic})
            consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
            record = consumer.poll(60)
            cells = zip(readers, [record.key(), record.value()], contexts, strict=True)
            read = [reader(cell, context) for reader, cell, context in cells]
            assert read == parts, read
            consumer.close()
        else:
            cells = zip(writers, parts, contexts, strict=True)
            key, value = (writer(part, context) for writer, part, context in cells)
            producer = Producer({"bootstrap.servers": BROKERS})
            producer.produce(topic, value, key)
            assert not producer.flush(60)


main()
