"""A schema registry on loopback, with as much of Confluent's API as its serialisers use, and an issuer of tokens."""

import json
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import Default
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.text_format import Parse


def unsigned_token(seconds=600):
    parts = [{"alg": "none"}, {"sub": "reader", "iat": time.time() - 900, "exp": time.time() + seconds}]
    return ".".join(urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts) + "."


def protobuf_class(file, name):
    """A message class, from the text form of its file's descriptor."""
    Default().Add(Parse(file, FileDescriptorProto()))
    return GetMessageClass(Default().FindMessageTypeByName(name))


class SchemaRegistry(ThreadingHTTPServer):
    """With `login` set to USER:PASSWORD, it wants that. With `outage` set to a status, it answers only that."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas, self.subjects, self.requests = [], {}, []
        self.login = self.outage = None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def writer(self, kind, schema):
        """Confluent's own serialiser, as a function from a value to a message."""
        from confluent_kafka.schema_registry import SchemaRegistryClient, avro, json_schema, protobuf
        from confluent_kafka.serialization import MessageField, SerializationContext

        client, context = SchemaRegistryClient({"url": self.url}), SerializationContext("rows", MessageField.VALUE)
        schema = json.dumps(schema) if isinstance(schema, dict) else schema
        serialiser = {
            "avro": lambda: avro.AvroSerializer(client, schema),
            "json": lambda: json_schema.JSONSerializer(schema, client),
            "protobuf": lambda: protobuf.ProtobufSerializer(schema, client),
        }[kind]()
        return lambda value: serialiser(value, context)

    def register(self, subject, schema):
        self.schemas += [schema] * (schema not in self.schemas)
        number, versions = self.schemas.index(schema) + 1, self.subjects.setdefault(subject, [])
        versions += [number] * (number not in versions)
        return schema | {"id": number, "subject": subject, "version": versions.index(number) + 1}

    def answer(self, path, body):
        path, _, query = path.partition("?")
        match [unquote(step) for step in path.strip("/").split("/")]:
            case ["token"] if b"grant_type=client_credentials" in body:
                return 200, {"access_token": unsigned_token(), "expires_in": 600}
            case ["subjects", subject, *_] if body:
                return 200, self.register(subject, json.loads(body))
            case ["subjects", subject, "versions", version]:
                schema = self.schemas[self.subjects[subject][int(version) - 1] - 1]
            case ["schemas", "ids", number] if 0 < int(number) <= len(self.schemas):
                schema = self.schemas[int(number) - 1]
            case ["schemas", "ids", _]:
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case _:
                return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        as_source = schema.get("schemaType") == "PROTOBUF" and "format=serialized" not in query
        return 200, schema | {"schema": 'syntax = "proto3";'} if as_source else schema


class _Handler(BaseHTTPRequestHandler):
    def reply(self):
        server, body = self.server, self.rfile.read(int(self.headers.get("content-length", 0)))
        server.requests.append(self.path)
        refused = server.login and self.headers["authorization"] != f"Basic {b64encode(server.login.encode()).decode()}"
        status, answer = (server.outage or 401, {}) if server.outage or refused else server.answer(self.path, body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = reply

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with SchemaRegistry() as server:
        yield server
        server.shutdown()
