"""From the bytes of a message to rows: Arrow, Avro, Protobuf, and the envelopes of Kafka Connect and Debezium."""
