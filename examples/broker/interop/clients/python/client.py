"""confluent-kafka, kafka-python and aiokafka, behind the commands that doc.go describes."""

import asyncio
import inspect
import os
import signal
import ssl
import sys
import threading

library, address, command, topic, argument = sys.argv[1:]
ca_file = os.environ.get("CA_FILE")
isolation = "read_committed" if "READ_COMMITTED" in os.environ else "read_uncommitted"
stopping = threading.Event()
PLAIN = [("codec", b"none")]


def lines():
    for line in sys.stdin.buffer:
        key, value = line.strip().split(b":")
        yield key, value or None


def steps():
    for line in sys.stdin.buffer:
        yield line.strip().split(b":")
        print(line.decode(), end="", flush=True)


def partitions():
    return map(int, argument.split(","))


def show(partition, key, value, headers):
    ((name, codec),) = headers
    print(f"{partition} {key.decode()}:{'NULL' if value is None else value.decode()} {name}={codec.decode()}", flush=True)


class Confluent:
    def __init__(self):
        self.config = {"bootstrap.servers": address}
        if ca_file:
            self.config |= {
                "security.protocol": "SASL_SSL",
                "ssl.ca.location": ca_file,
                "sasl.mechanism": "SCRAM-SHA-512",
                "sasl.username": os.environ["SASL_USER"],
                "sasl.password": os.environ["SASL_PASSWORD"],
            }

    def create(self):
        from confluent_kafka.admin import AdminClient, NewTopic

        admin = AdminClient(self.config)
        admin.create_topics([NewTopic(topic, int(argument))])[topic].result()

    def produce(self):
        from confluent_kafka import Producer

        producer, outcomes = Producer(self.config | {"compression.type": argument}), []
        for key, value in lines():
            producer.produce(topic, value, key, headers={"codec": argument}, on_delivery=lambda error, _: outcomes.append(error))
        producer.flush()
        assert not any(outcomes), set(outcomes)

    def member(self, subscribed, config):
        from confluent_kafka import Consumer

        if "NEW_PROTOCOL" in os.environ:
            config["group.protocol"] = "consumer"
        consumer = Consumer(self.config | config | {"group.id": argument, "auto.offset.reset": "earliest"})
        consumer.subscribe([subscribed])
        return consumer

    def consume(self):
        consumer = self.member(topic, {})  # by default it reads only what is committed
        while not stopping.is_set():
            if (message := consumer.poll(0.1)) is not None:
                assert not message.error(), message.error()
                show(message.partition(), message.key(), message.value(), message.headers())
        consumer.close()

    def read(self):
        from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

        consumer = Consumer(self.config | {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 10})
        for partition in partitions():
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
            key = None
            while key != b"end":
                message = consumer.poll()
                assert not message.error(), message.error()
                key = message.key()
                show(partition, key, message.value(), message.headers())
        consumer.close()

    def transact(self):
        from confluent_kafka import Producer, TopicPartition

        producer = Producer(self.config | {"transactional.id": argument})
        consumer = self.member(argument, {"enable.auto.commit": False})
        producer.init_transactions()
        for step in steps():
            match step:
                case [b"begin"]:
                    producer.begin_transaction()
                case [b"commit"]:
                    producer.commit_transaction()
                case [b"abort"]:
                    producer.abort_transaction()
                case [b"offset"]:
                    message = consumer.poll()
                    offsets = [TopicPartition(argument, message.partition(), message.offset() + 1)]
                    producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
                case [key, value]:
                    producer.produce(topic, value, key, headers=PLAIN)
                    producer.flush()
        consumer.close()

    def attempt(self):
        from confluent_kafka import Producer

        Producer(self.config | {"transactional.id": topic}).init_transactions(30)


def python_config():
    config = {"bootstrap_servers": address.split(",")}
    if ca_file:
        config |= {
            "security_protocol": "SASL_SSL",
            "ssl_context": ssl.create_default_context(cafile=ca_file),
            "sasl_mechanism": "SCRAM-SHA-512",
            "sasl_plain_username": os.environ["SASL_USER"],
            "sasl_plain_password": os.environ["SASL_PASSWORD"],
        }
    return config


def member_config():
    return python_config() | {"group_id": argument, "auto_offset_reset": "earliest", "isolation_level": isolation}


def python_codec():
    return None if argument == "none" else argument


class KafkaPython:
    def create(self):
        from kafka.admin import KafkaAdminClient, NewTopic

        admin = KafkaAdminClient(**python_config())
        admin.create_topics([NewTopic(topic, int(argument), 1)])
        admin.close()

    def produce(self):
        from kafka import KafkaProducer

        producer = KafkaProducer(compression_type=python_codec(), **python_config())
        for sent in [producer.send(topic, value, key, [("codec", argument.encode())]) for key, value in lines()]:
            sent.get()
        producer.close()

    def consume(self):
        from kafka import KafkaConsumer
        from kafka.errors import KafkaConnectionError

        consumer = KafkaConsumer(topic, **member_config())
        while not stopping.is_set():
            try:
                polled = consumer.poll(100)
            except KafkaConnectionError:  # it asked a dead broker for metadata while it looked for its coordinator
                continue
            for records in polled.values():
                for record in records:
                    show(record.partition, record.key, record.value, record.headers)
        consumer.close()

    def read(self):
        from kafka import KafkaConsumer, TopicPartition

        consumer = KafkaConsumer(auto_offset_reset="earliest", fetch_max_wait_ms=10, **python_config())
        for partition in partitions():
            consumer.assign([TopicPartition(topic, partition)])
            for record in consumer:
                show(record.partition, record.key, record.value, record.headers)
                if record.key == b"end":
                    break
        consumer.close()

    def transact(self):
        from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition

        producer = KafkaProducer(transactional_id=argument, **python_config())
        consumer = KafkaConsumer(argument, enable_auto_commit=False, **member_config())
        producer.init_transactions()
        for step in steps():
            match step:
                case [b"begin"]:
                    producer.begin_transaction()
                case [b"commit"]:
                    producer.commit_transaction()
                case [b"abort"]:
                    producer.abort_transaction()
                case [b"offset"]:
                    record = next(consumer)
                    offsets = {TopicPartition(argument, record.partition): OffsetAndMetadata(record.offset + 1)}
                    producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
                case [key, value]:
                    producer.send(topic, value, key, PLAIN).get()
        consumer.close()
        producer.close()


class Aiokafka:
    async def create(self):
        from aiokafka.admin import AIOKafkaAdminClient, NewTopic

        admin = AIOKafkaAdminClient(**python_config())
        await admin.start()
        await admin.create_topics([NewTopic(topic, int(argument), 1)])
        await admin.close()

    async def produce(self):
        from aiokafka import AIOKafkaProducer

        async with AIOKafkaProducer(compression_type=python_codec(), **python_config()) as producer:
            await asyncio.gather(*[await producer.send(topic, value, key, headers=[("codec", argument.encode())]) for key, value in lines()])

    async def consume(self):
        from aiokafka import AIOKafkaConsumer

        async with AIOKafkaConsumer(topic, **member_config()) as consumer:
            while not stopping.is_set():
                for records in (await consumer.getmany(timeout_ms=100)).values():
                    for record in records:
                        show(record.partition, record.key, record.value, record.headers)

    async def read(self):
        from aiokafka import AIOKafkaConsumer, TopicPartition

        async with AIOKafkaConsumer(auto_offset_reset="earliest", fetch_max_wait_ms=10, **python_config()) as consumer:
            for partition in partitions():
                consumer.assign([TopicPartition(topic, partition)])
                async for record in consumer:
                    show(record.partition, record.key, record.value, record.headers)
                    if record.key == b"end":
                        break

    async def transact(self):
        from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

        async with (
            AIOKafkaProducer(transactional_id=argument, **python_config()) as producer,
            AIOKafkaConsumer(argument, enable_auto_commit=False, **member_config()) as consumer,
        ):
            script = steps()
            while step := await asyncio.to_thread(next, script, None):
                match step:
                    case [b"begin"]:
                        await producer.begin_transaction()
                    case [b"commit"]:
                        await producer.commit_transaction()
                    case [b"abort"]:
                        await producer.abort_transaction()
                    case [b"offset"]:
                        record = await consumer.getone()
                        offsets = {TopicPartition(argument, record.partition): record.offset + 1}
                        await producer.send_offsets_to_transaction(offsets, argument)
                    case [key, value]:
                        await producer.send_and_wait(topic, value, key, headers=PLAIN)


signal.signal(signal.SIGTERM, lambda *_: stopping.set())
result = getattr({"confluent-kafka": Confluent, "kafka-python": KafkaPython, "aiokafka": Aiokafka}[library](), command)()
if inspect.iscoroutine(result):
    asyncio.run(result)
