package conform

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/bench/internal/target"
)

const pollInterval = 20 * time.Millisecond

// trial is one case being run. As with testing.T, a failure ends its goroutine.
type trial struct {
	*session
	ctx      context.Context
	number   int
	names    int
	pinned   map[kmsg.Key]int16
	shared   map[string]*conn // by address
	conns    []*conn
	cleanups []func()
	status   Status
	why      string
}

func (s *session) try(ctx context.Context, number int, c Case) Result {
	if c.Harmful && !s.opts.Harmful {
		return Result{c, Skipped, "needs --harmful"}
	}
	t := &trial{session: s, number: number}
	result := Result{Case: c}
	result.Status, result.Why = t.attempt(ctx, func() { c.run(t) })
	if ctx.Err() != nil {
		result.Status, result.Why = Skipped, "interrupted"
	}
	for _, cleanup := range slices.Backward(t.cleanups) {
		if status, why := t.attempt(context.WithoutCancel(ctx), cleanup); status != Passed {
			result.Status = Failed
			result.Why = strings.TrimPrefix(fmt.Sprintf("%s; %s-%d-* may be left behind: %s", result.Why, s.prefix, number, why), "; ")
		}
	}
	return result
}

// attempt runs do with new connections and no pinned version.
func (t *trial) attempt(ctx context.Context, do func()) (Status, string) {
	ctx, cancel := context.WithTimeoutCause(ctx, t.opts.Timeout, fmt.Errorf("not within %v", t.opts.Timeout))
	defer cancel()
	t.ctx, t.status, t.why = ctx, Passed, ""
	t.pinned, t.shared, t.conns = map[kmsg.Key]int16{}, map[string]*conn{}, nil
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() { // a strange reply must not end the run before the cleaning up
			if cause := recover(); cause != nil {
				t.status, t.why = Failed, fmt.Sprint("the case could not cope with a reply: ", cause)
			}
		}()
		do()
	}()
	<-done
	for _, c := range t.conns {
		c.Close()
	}
	return t.status, t.why
}

func (t *trial) end(status Status, format string, args ...any) {
	t.status, t.why = status, fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func (t *trial) fail(format string, args ...any) { t.end(Failed, format, args...) }
func (t *trial) skip(format string, args ...any) { t.end(Skipped, format, args...) }

// differs ends a case whose answer is not Kafka's, but is one that clients accept.
func (t *trial) differs(how string) {
	if t.opts.Strict {
		t.fail("%s", how)
	}
	t.end(Differs, "%s", how)
}

func (t *trial) must(what string, err error) {
	if err != nil {
		if t.ctx.Err() != nil {
			err = context.Cause(t.ctx) // which is why the connection was closed
		}
		t.fail("%s: %v", what, err)
	}
}

func (t *trial) check(ok bool, format string, args ...any) {
	if !ok {
		t.fail(format, args...)
	}
}

// code compares error codes. A nil want is no error.
func (t *trial) code(what string, got int16, want *kerr.Error) {
	var wanted int16
	if want != nil {
		wanted = want.Code
	}
	t.check(got == wanted, "%s: got %s, want %s", what, codeName(got), codeName(wanted))
}

func codeName(code int16) string {
	var known *kerr.Error
	switch {
	case code == 0:
		return "no error"
	case errors.As(kerr.ErrorForCode(code), &known) && known.Code == code:
		return known.Message
	}
	return fmt.Sprint("error ", code)
}

func equal[T any](t *trial, what string, got, want T) {
	t.check(reflect.DeepEqual(got, want), "%s: got %.300s, want %.300s", what, show(got), show(want))
}

// show quotes text, which may be a server's.
func show[T any](value T) string {
	switch any(value).(type) {
	case string, []string, []byte:
		return fmt.Sprintf("%q", any(value))
	}
	return strings.Trim(fmt.Sprintf("%q", fmt.Sprintf("%+v", value)), `"`)
}

// one returns the only item of a list in a reply.
func one[T any](t *trial, what string, items []T) T {
	t.check(len(items) == 1, "the reply has %d %s, want 1", len(items), what)
	return items[0]
}

func text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

// eventually is for what a server may do some time after it has answered.
func (t *trial) eventually(what string, done func() bool) {
	deadline, _ := t.ctx.Deadline()
	for !done() {
		t.check(t.ctx.Err() == nil && time.Until(deadline) > 10*pollInterval, "waited in vain for %s", what)
		time.Sleep(pollInterval)
	}
}

// newName is for a topic or a group.
func (t *trial) newName() string {
	t.names++
	return fmt.Sprintf("%s-%d-%d", t.prefix, t.number, t.names)
}

// version is the one that the case has pinned, or else the newest that both sides know. Without
// one the case is skipped.
func (t *trial) version(key kmsg.Key) int16 {
	if version, ok := t.pinned[key]; ok {
		return version
	}
	offered, ok := t.advertised[key]
	version := min(offered.Max, key.Request().MaxVersion())
	if !ok || version < offered.Min {
		t.skip("needs %s", target.APIName(key))
	}
	return version
}

// use pins a version.
func (t *trial) use(key kmsg.Key, version int16) {
	if offered, ok := t.advertised[key]; !ok || version < offered.Min || version > offered.Max {
		t.skip("needs %s v%d", target.APIName(key), version)
	}
	t.pinned[key] = version
}

// need skips the case unless it will use at least this version.
func (t *trial) need(key kmsg.Key, lowest int16) {
	if t.version(key) < lowest {
		t.skip("needs %s v%d", target.APIName(key), lowest)
	}
}

// byName keeps to the versions that name topics, where the later ones give ids.
func (t *trial) byName(key kmsg.Key, last int16) { t.use(key, min(t.version(key), last)) }
