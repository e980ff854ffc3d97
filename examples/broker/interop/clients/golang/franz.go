package main

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

type franz server

func (f franz) client(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(f.options(options...)...)
}

func (f franz) options(options ...kgo.Opt) []kgo.Opt {
	if readCommitted {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if newProtocol {
		options = append(options, kgo.ServerSideBalancer())
	}
	if f.tls != nil {
		options = append(options, kgo.DialTLSConfig(f.tls), kgo.SASL(scram.Auth{User: f.user, Pass: f.password}.AsSha512Mechanism()))
	}
	return append(options, kgo.SeedBrokers(f.addrs...))
}

func (f franz) create(ctx context.Context, topic string, partitions int) error {
	client, err := f.client()
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopic(ctx, int32(partitions), -1, nil, topic)
	return err
}

func (f franz) produce(ctx context.Context, topic, codec string) error {
	client, err := f.client(kgo.ProducerBatchCompression(map[string]kgo.CompressionCodec{
		"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[codec]))
	if err != nil {
		return err
	}
	defer client.Close()
	var outcomes kgo.FirstErrPromise
	for key, value := range input {
		client.Produce(ctx, &kgo.Record{Topic: topic, Key: key, Value: value, Headers: []kgo.RecordHeader{{Key: "codec", Value: []byte(codec)}}}, outcomes.Promise())
	}
	return outcomes.Err()
}

func (f franz) consume(ctx context.Context, topic, group string) error {
	client, err := f.client(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	for ctx.Err() == nil {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { show(int(r.Partition), r.Key, r.Value, r.Headers[0].Key, r.Headers[0].Value) })
	}
	return client.CommitUncommittedOffsets(context.WithoutCancel(ctx))
}

func (f franz) read(ctx context.Context, topic string, partition int) error {
	from := map[string]map[int32]kgo.Offset{topic: {int32(partition): kgo.NewOffset().AtStart()}}
	client, err := f.client(kgo.ConsumePartitions(from), kgo.FetchMaxWait(shortWait))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			show(partition, r.Key, r.Value, r.Headers[0].Key, r.Headers[0].Value)
			if string(r.Key) == lastKey {
				return nil
			}
		}
	}
}

func (f franz) steps(ctx context.Context, topic, name string) (steps, error) {
	session, err := kgo.NewGroupTransactSession(
		f.options(kgo.TransactionalID(name), kgo.ConsumerGroup(name), kgo.ConsumeTopics(name))...)
	end := func(commit kgo.TransactionEndTry) error {
		committed, err := session.End(ctx, commit)
		if err == nil && committed != bool(commit) {
			return errors.New("it aborted instead")
		}
		return err
	}
	return steps{
		begin:  session.Begin,
		commit: func() error { return end(kgo.TryCommit) },
		abort:  func() error { return end(kgo.TryAbort) },
		offset: func() error { return session.PollRecords(ctx, 1).Err() }, // End sends what was polled
		send: func(key, value string) error {
			record := kgo.KeyStringRecord(key, value)
			record.Topic, record.Headers = topic, []kgo.RecordHeader{{Key: "codec", Value: []byte("none")}}
			return session.ProduceSync(ctx, record).FirstErr()
		},
	}, err
}
