package differ

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/target"
)

// Report is what a run found.
type Report struct {
	Seed        uint64                 `json:"seed"`
	Requests    int                    `json:"requests"`
	APIs        map[string]*Tally      `json:"apis"`
	Differences map[string]*Difference `json:"differences"` // the unlisted ones: the first of each kind
	Listed      map[string]int         `json:"listed"`      // how often each listed one was met
	Unsent      []string               `json:"unsent"`      // shared versions that no request had

	mu sync.Mutex
}

// Tally counts the requests of one API.
type Tally struct {
	Sent      int           `json:"sent"`
	Succeeded int           `json:"succeeded"` // Kafka's reply had no error in any part
	Versions  map[int16]int `json:"versions"`
}

// Difference is a place where the replies differ.
type Difference struct {
	Sequence int    `json:"sequence"`
	Step     int    `json:"step"`
	Request  string `json:"request"`
	Field    string `json:"field"`
	Kafka    string `json:"kafka"`
	Server   string `json:"server"`
	Times    int    `json:"times"`
}

func newReport(seed uint64) *Report {
	return &Report{Seed: seed, APIs: map[string]*Tally{}, Differences: map[string]*Difference{}, Listed: map[string]int{}}
}

func apiName(req kmsg.Request) string { return target.APIName(kmsg.Key(req.Key())) }

func (r *Report) count(req kmsg.Request, resp kmsg.Response) {
	r.mu.Lock()
	defer r.mu.Unlock()
	tally := r.APIs[apiName(req)]
	if tally == nil {
		tally = &Tally{Versions: map[int16]int{}}
		r.APIs[apiName(req)] = tally
	}
	r.Requests++
	tally.Sent++
	tally.Versions[req.GetVersion()]++
	if succeeded(resp) {
		tally.Succeeded++
	}
}

// excuse counts a listed difference that no reply shows, and that a sequence evens out.
func (r *Report) excuse(l listing) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Listed[l.title()]++
}

func (r *Report) add(sequence, step int, m mismatch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(listed, func(l listing) bool { return l.covers(m) }); i >= 0 {
		r.Listed[listed[i].title()]++
		return
	}
	d := &Difference{
		Sequence: sequence, Step: step, Request: describe(m.req), Field: m.where,
		Kafka: m.show(0), Server: m.show(1), Times: 1,
	}
	name := apiName(m.req) + " " + m.field
	if m.isCode() {
		name += ": " + d.Kafka + " or " + d.Server
	} else if m.values[0].IsValid() != m.values[1].IsValid() {
		name += map[bool]string{true: ": missing", false: ": surplus"}[m.values[0].IsValid()]
	}
	if first := r.Differences[name]; first != nil {
		if d.Times += first.Times; first.Sequence <= sequence {
			first.Times = d.Times
			return
		}
	}
	r.Differences[name] = d
}

func (m mismatch) isCode() bool {
	return strings.HasSuffix(m.field, "ErrorCode") || m.field == connection
}

func (m mismatch) show(side int) string {
	v := m.values[side]
	if m.isCode() && v.Kind() == reflect.Int16 && !v.IsZero() {
		return fmt.Sprintf("%s (%d)", kerr.TypedErrorForCode(int16(v.Int())).Message, v.Int())
	}
	return show(v)
}

func (r *Report) noteUnsent(shared target.Versions) {
	for _, key := range slices.Sorted(maps.Keys(shared)) {
		tally := r.APIs[target.APIName(key)]
		for version := shared[key].Min; version <= shared[key].Max; version++ {
			if tally == nil || tally.Versions[version] == 0 {
				r.Unsent = append(r.Unsent, fmt.Sprint(target.APIName(key), " v", version))
			}
		}
	}
}

// Err is nil if there was no unlisted difference, and every shared version was sent.
func (r *Report) Err() (err error) {
	if len(r.Differences) > 0 {
		err = fmt.Errorf("%d kinds of difference are not listed", len(r.Differences))
	}
	if len(r.Unsent) > 0 {
		err = errors.Join(err, fmt.Errorf("both servers offer these, but none was sent (raise --requests, or mend "+
			"the differences that end sequences early): %s", strings.Join(r.Unsent, ", ")))
	}
	return err
}

// WriteText prints the report for a person.
func (r *Report) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "API\tsent\tversions\tsucceeded")
	for _, name := range slices.Sorted(maps.Keys(r.APIs)) {
		t := r.APIs[name]
		fmt.Fprintf(table, "%s\t%d\t%d\t%d%%\n", name, t.Sent, len(t.Versions), 100*t.Succeeded/t.Sent)
	}
	fmt.Fprintln(table)
	for _, title := range slices.Sorted(maps.Keys(r.Listed)) {
		fmt.Fprintf(table, "listed\t%d\t%s\n", r.Listed[title], title)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Differences)) {
		d := r.Differences[name]
		fmt.Fprintf(table, "\nDIFFERS %s (%d times)\n  request %d: %s\n  at:     %s\n  Kafka:  %s\n  server: %s\n",
			name, d.Times, d.Step, d.Request, d.Field, d.Kafka, d.Server)
		fmt.Fprintf(table, "  replay: --seed %d --sequence %d\n", r.Seed, d.Sequence)
	}
	fmt.Fprintf(table, "\n%d requests with seed %d: %d kinds of unlisted difference\n", r.Requests, r.Seed, len(r.Differences))
	return table.Flush()
}
