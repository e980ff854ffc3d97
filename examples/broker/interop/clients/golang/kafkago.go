package main

import (
	"context"
	"errors"
	"log"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl/scram"
)

type kafkaGo server

func (k kafkaGo) dialer() (*kafka.Dialer, error) {
	dialer := *kafka.DefaultDialer
	var err error
	if dialer.TLS = k.tls; k.tls != nil {
		dialer.SASLMechanism, err = scram.Mechanism(scram.SHA512, k.user, k.password)
	}
	return &dialer, err
}

func (k kafkaGo) create(ctx context.Context, topic string, partitions int) error {
	dialer, err := k.dialer()
	if err != nil {
		return err
	}
	conn, err := dialer.DialContext(ctx, "tcp", k.addrs[0])
	if err != nil {
		return err
	}
	return errors.Join(conn.CreateTopics(kafka.TopicConfig{Topic: topic, NumPartitions: partitions, ReplicationFactor: 1}), conn.Close())
}

func (k kafkaGo) produce(ctx context.Context, topic, codec string) error {
	dialer, err := k.dialer()
	if err != nil {
		return err
	}
	writer := &kafka.Writer{Addr: kafka.TCP(k.addrs...), Topic: topic, Transport: &kafka.Transport{TLS: k.tls, SASL: dialer.SASLMechanism}}
	if err := writer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	var messages []kafka.Message
	for key, value := range input {
		messages = append(messages, kafka.Message{Key: key, Value: value, Headers: []kafka.Header{{Key: "codec", Value: []byte(codec)}}})
	}
	return errors.Join(writer.WriteMessages(ctx, messages...), writer.Close())
}

func (k kafkaGo) consume(ctx context.Context, topic, group string) error {
	dialer, err := k.dialer()
	if err != nil {
		return err
	}
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: k.addrs, Topic: topic, GroupID: group, Dialer: dialer})
	for ctx.Err() == nil {
		// Not ReadMessage, which drops a record that it fails to commit.
		m, err := reader.FetchMessage(ctx)
		if err == nil {
			show(m.Partition, m.Key, m.Value, m.Headers[0].Key, m.Headers[0].Value)
			err = reader.CommitMessages(context.WithoutCancel(ctx), m)
		}
		if err != nil {
			log.Print(err) // the library leaves it to its caller to carry on when a coordinator dies
		}
	}
	return reader.Close()
}

func (k kafkaGo) read(ctx context.Context, topic string, partition int) error {
	dialer, err := k.dialer()
	if err != nil {
		return err
	}
	// MaxWait is also its deadline for the reply, so it cannot be short. Close would wait that long.
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: k.addrs, Topic: topic, Partition: partition, Dialer: dialer})
	defer func() { go reader.Close() }()
	for {
		m, err := reader.ReadMessage(ctx)
		if err != nil {
			return err
		}
		show(partition, m.Key, m.Value, m.Headers[0].Key, m.Headers[0].Value)
		if string(m.Key) == lastKey {
			return nil
		}
	}
}
