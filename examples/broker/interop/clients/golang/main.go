// Command golang is franz-go, sarama and kafka-go, behind the commands that package interop describes.
package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

type library interface {
	create(ctx context.Context, topic string, partitions int) error
	produce(ctx context.Context, topic, codec string) error
	consume(ctx context.Context, topic, group string) error
	read(ctx context.Context, topic string, partition int) error
}

// A read ends at lastKey, and its fetches wait for shortWait.
const (
	lastKey   = "end"
	shortWait = 100 * time.Millisecond
)

var readCommitted, newProtocol = os.Getenv("READ_COMMITTED") != "", os.Getenv("NEW_PROTOCOL") != ""

// A server has a nil tls unless the client is to log in.
type server struct {
	addrs          []string
	tls            *tls.Config
	user, password string
}

func main() {
	if len(os.Args) != 6 {
		log.Fatal("usage: golang LIBRARY ADDR COMMAND TOPIC ARGUMENT")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3], os.Args[4], os.Args[5]); err != nil {
		log.Fatal(err)
	}
}

func run(name, addr, command, topic, argument string) error {
	s := server{addrs: strings.Split(addr, ","), user: os.Getenv("SASL_USER"), password: os.Getenv("SASL_PASSWORD")}
	if file := os.Getenv("CA_FILE"); file != "" {
		pem, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		s.tls = &tls.Config{RootCAs: x509.NewCertPool()}
		s.tls.RootCAs.AppendCertsFromPEM(pem)
	}
	client := map[string]library{"franz-go": franz(s), "sarama": saramaClient(s), "kafka-go": kafkaGo(s)}[name]
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	switch command {
	case "create":
		partitions, err := strconv.Atoi(argument)
		if err != nil {
			return err
		}
		return client.create(ctx, topic, partitions)
	case "produce":
		return client.produce(ctx, topic, argument)
	case "consume":
		return client.consume(ctx, topic, argument)
	case "transact":
		if client, ok := client.(transactional); ok {
			return transact(ctx, client, topic, argument)
		}
	case "read":
		for word := range strings.SplitSeq(argument, ",") {
			partition, err := strconv.Atoi(word)
			if err != nil {
				return err
			}
			if err := client.read(ctx, topic, partition); err != nil {
				return err
			}
		}
		return nil
	}
	return fmt.Errorf("unknown command %q", command)
}

// input yields each line's key and value.
func input(yield func(key, value []byte) bool) {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		key, value, _ := strings.Cut(lines.Text(), ":")
		if !yield([]byte(key), append([]byte(nil), value...)) { // nil if it is empty
			return
		}
	}
}

func show(partition int, key, value []byte, header string, codec []byte) {
	if value == nil {
		value = []byte("NULL")
	}
	fmt.Printf("%d %s:%s %s=%s\n", partition, key, value, header, codec)
}
