// Package planfile reads and writes Kafka's reassignment JSON.
package planfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/examples/broker/internal/balance/balancer"
	"github.com/sluice/sluice/handlers/logs/topicconfig"
)

const maxFileBytes = 256 << 20

// An entry has pointers so that a missing or null number is not taken for 0.
type entry struct {
	Topic     string
	Partition *int32
	Replicas  []*int32
	Bytes     int64 // not in Kafka's format, whose tools ignore it
}

// Write gives each change a line.
func Write(w io.Writer, changes []balancer.Change) error {
	out := bufio.NewWriter(w) // which remembers an error until Flush
	fmt.Fprint(out, `{"version":1,"partitions":[`)
	for i, change := range changes {
		line, err := json.Marshal(struct {
			Topic     string  `json:"topic"`
			Partition int32   `json:"partition"`
			Replicas  []int32 `json:"replicas"`
		}{change.Topic, change.Index, change.Target})
		if err != nil {
			return err
		}
		if fmt.Fprintf(out, "\n  %s", line); i < len(changes)-1 {
			fmt.Fprint(out, ",")
		} else {
			fmt.Fprintln(out)
		}
	}
	fmt.Fprintln(out, "]}")
	return out.Flush()
}

// Read returns the partitions in a file. An error begins with the line and column at fault.
func Read(file io.Reader, isBroker func(id int32) bool) ([]balancer.Partition, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("the file is over %d MiB", maxFileBytes>>20)
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("the file is empty")
	}
	// A Decoder's offsets for faults of syntax are not from the start of the file.
	if syntax, bad := errors.AsType[*json.SyntaxError](json.Unmarshal(text, &struct{}{})); bad {
		return nil, fmt.Errorf("%s: malformed JSON: %w", place(text, syntax.Offset-1), syntax)
	}
	r := &reader{Decoder: json.NewDecoder(bytes.NewReader(text)), text: text, isBroker: isBroker, seen: map[key]int64{}}
	if err := r.document(); err != nil {
		return nil, fmt.Errorf("%s: %w", place(text, r.at), err)
	}
	return r.partitions, nil
}

func place(text []byte, offset int64) string {
	before := text[:max(offset, 0)]
	return fmt.Sprintf("line %d, column %d", bytes.Count(before, []byte("\n"))+1, len(before)-bytes.LastIndexByte(before, '\n'))
}

// A reader walks JSON that is known to be well formed.
type reader struct {
	*json.Decoder
	text     []byte
	at       int64 // where the value being read begins
	isBroker func(id int32) bool

	partitions []balancer.Partition
	seen       map[key]int64
}

type key struct {
	topic string
	index int32
}

func (r *reader) mark() {
	r.at = int64(len(r.text) - len(bytes.TrimLeft(r.text[r.InputOffset():], " \t\r\n,:")))
}

func (r *reader) opens(bracket json.Delim) bool {
	r.mark()
	token, _ := r.Token()
	return token == bracket
}

func (r *reader) document() (err error) {
	errShape := errors.New(`the file must be of the form {"version":1,"partitions":[...]}`)
	if !r.opens('{') {
		return errShape
	}
	start, listed := r.at, false
	for err == nil && r.More() {
		if name, _ := r.Token(); name == "partitions" {
			if listed = r.opens('['); !listed {
				return errShape
			}
			err = r.entries()
		} else {
			var value json.RawMessage
			r.mark()
			if err = r.Decode(&value); name == "version" && string(value) != "1" {
				return fmt.Errorf("the version must be 1, not %.20q", value)
			}
		}
	}
	if err == nil && !listed {
		r.at = start
		return errShape
	}
	return err
}

func (r *reader) entries() error {
	for r.More() {
		r.mark()
		if err := r.entry(); err != nil {
			return fmt.Errorf("partitions[%d]: %w", len(r.partitions), err)
		}
	}
	_, err := r.Token()
	return err
}

var expected = map[string]string{
	"":          `each entry must be an object with "topic", "partition" and "replicas"`,
	"Topic":     `"topic" must be a string`,
	"Partition": `"partition" must be a whole number from 0`,
	"Replicas":  `"replicas" must be a list of broker ids`,
	"Bytes":     `"bytes" must be a whole number`,
}

func (r *reader) entry() error {
	var e entry
	if err := r.Decode(&e); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return fmt.Errorf("%s, and has a JSON %.40s", expected[wrong.Field], wrong.Value)
		}
		return err
	}
	if e.Topic == "" || e.Partition == nil || e.Replicas == nil {
		return errors.New(expected[""])
	}
	if err := topicconfig.CheckName(e.Topic); err != nil {
		return err
	}
	if *e.Partition < 0 {
		return errors.New(expected["Partition"])
	}
	p := balancer.Partition{Topic: e.Topic, Index: *e.Partition, Bytes: e.Bytes}
	for _, id := range e.Replicas {
		if id == nil {
			return errors.New(expected["Replicas"])
		}
		p.Replicas = append(p.Replicas, *id)
	}
	if err := p.Check(r.isBroker); err != nil {
		return fmt.Errorf("%v %w", &p, err)
	}
	if first, repeated := r.seen[key{p.Topic, p.Index}]; repeated {
		return fmt.Errorf("%v is also at %s", &p, place(r.text, first))
	}
	if len(r.partitions) == balancer.MaxReplicas {
		return fmt.Errorf("the limit is %d replicas", balancer.MaxReplicas)
	}
	r.seen[key{p.Topic, p.Index}], r.partitions = r.at, append(r.partitions, p)
	return nil
}
