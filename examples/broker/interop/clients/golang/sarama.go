package main

import (
	"context"
	"errors"
	"log"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"
)

type saramaClient server

func (s saramaClient) config() *sarama.Config {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	if readCommitted {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	if s.tls != nil {
		config.Net.TLS.Enable, config.Net.TLS.Config = true, s.tls
		sasl := &config.Net.SASL
		sasl.Enable, sasl.Mechanism, sasl.User, sasl.Password = true, sarama.SASLTypeSCRAMSHA512, s.user, s.password
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return new(scramClient) }
	}
	return config
}

type scramClient struct{ *scram.ClientConversation }

func (s *scramClient) Begin(user, password, authzID string) error {
	client, err := scram.SHA512.NewClient(user, password, authzID)
	if err == nil {
		s.ClientConversation = client.NewConversation()
	}
	return err
}

func (s saramaClient) create(_ context.Context, topic string, partitions int) error {
	admin, err := sarama.NewClusterAdmin(s.addrs, s.config())
	if err != nil {
		return err
	}
	return errors.Join(admin.CreateTopic(topic, &sarama.TopicDetail{NumPartitions: int32(partitions), ReplicationFactor: 1}, false), admin.Close())
}

func (s saramaClient) produce(_ context.Context, topic, codec string) error {
	config := s.config()
	config.Producer.Return.Successes = true // which the synchronous producer requires
	if err := config.Producer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	producer, err := sarama.NewSyncProducer(s.addrs, config)
	if err != nil {
		return err
	}
	var messages []*sarama.ProducerMessage
	for key, value := range input {
		messages = append(messages, saramaMessage(topic, key, value, codec))
	}
	return errors.Join(producer.SendMessages(messages), producer.Close())
}

func saramaMessage(topic string, key, value []byte, codec string) *sarama.ProducerMessage {
	return &sarama.ProducerMessage{
		Topic: topic, Key: sarama.ByteEncoder(key), Value: sarama.ByteEncoder(value),
		Headers: []sarama.RecordHeader{{Key: []byte("codec"), Value: []byte(codec)}},
	}
}

func (s saramaClient) consume(ctx context.Context, topic, group string) error {
	consumer, err := sarama.NewConsumerGroup(s.addrs, group, s.config())
	if err != nil {
		return err
	}
	for ctx.Err() == nil { // each rebalance ends a call
		if err := consumer.Consume(ctx, []string{topic}, printer{}); err != nil {
			log.Print(err) // its few retries may run out before a dead coordinator is replaced
		}
	}
	return consumer.Close()
}

func (s saramaClient) read(_ context.Context, topic string, partition int) error {
	config := s.config()
	config.Consumer.Return.Errors, config.Consumer.MaxWaitTime = true, shortWait
	consumer, err := sarama.NewConsumer(s.addrs, config)
	if err != nil {
		return err
	}
	defer consumer.Close()
	claim, err := consumer.ConsumePartition(topic, int32(partition), sarama.OffsetOldest)
	if err != nil {
		return err
	}
	defer claim.AsyncClose()
	for {
		select {
		case err := <-claim.Errors():
			return err
		case m := <-claim.Messages():
			show(partition, m.Key, m.Value, string(m.Headers[0].Key), m.Headers[0].Value)
			if string(m.Key) == lastKey {
				return nil
			}
		}
	}
}

func (s saramaClient) steps(ctx context.Context, topic, name string) (steps, error) {
	config := s.config()
	config.Producer.Transaction.ID, config.Consumer.Offsets.AutoCommit.Enable = name, false
	// Transactions require all of these.
	config.Producer.Idempotent, config.Producer.Return.Successes = true, true
	config.Producer.RequiredAcks, config.Net.MaxOpenRequests = sarama.WaitForAll, 1
	producer, err := sarama.NewSyncProducer(s.addrs, config)
	if err != nil {
		return steps{}, err
	}
	consumer, err := sarama.NewConsumerGroup(s.addrs, name, config)
	if err != nil {
		return steps{}, err
	}
	consumed := relay{messages: make(chan *sarama.ConsumerMessage)}
	go func() { log.Fatal("the session ended: ", consumer.Consume(ctx, []string{name}, consumed)) }()
	return steps{
		begin: producer.BeginTxn, commit: producer.CommitTxn, abort: producer.AbortTxn,
		offset: func() error { return producer.AddMessageToTxn(<-consumed.messages, name, nil) },
		send: func(key, value string) error {
			_, _, err := producer.SendMessage(saramaMessage(topic, []byte(key), []byte(value), "none"))
			return err
		},
	}, nil
}

type relay struct {
	printer
	messages chan *sarama.ConsumerMessage
}

func (r relay) ConsumeClaim(_ sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		r.messages <- m
	}
	return nil
}

type printer struct{}

func (printer) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (printer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		session.MarkMessage(m, "")
		show(int(m.Partition), m.Key, m.Value, string(m.Headers[0].Key), m.Headers[0].Value)
	}
	return nil
}
