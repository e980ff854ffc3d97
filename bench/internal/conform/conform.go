// Package conform checks that a Kafka-protocol server answers as Apache Kafka does.
package conform

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/bench/internal/target"
)

const noCase = "the suite has no case for this API"

// Case is one named check.
type Case struct {
	Name    string `json:"name"`
	Rule    string `json:"rule"` // what the server must do
	Harmful bool   `json:"harmful,omitempty"`
	run     func(*trial)
}

func rule(name, rule string, run func(*trial)) Case { return Case{Name: name, Rule: rule, run: run} }

// Rules lists the cases that are the same for every server.
func Rules() []Case {
	return slices.Concat(wireRules, loginRules, metadataRules, produceRules, fetchRules, fetchSessionRules, offsetRules, partitionTransactionRules, adminRules, groupRules, consumerGroupRules, migrationRules, groupConfigRules, commitRules, clusterRules, quorumRules, userRules, quotaRules, aclRules, transactionRules, harmfulRules())
}

// uses has, for each API, a plain use of it that is made in every advertised version.
func uses() map[kmsg.Key]func(*trial) {
	all := map[kmsg.Key]func(*trial){}
	for _, some := range []map[kmsg.Key]func(*trial){wireUses, recordUses, partitionTransactionUses, adminUses, quorumUses, groupUses, consumerGroupUses, queryUses(), accountUses, aclUses, transactionUses} {
		maps.Copy(all, some)
	}
	return all
}

// versionCases has a case for each advertised version of each API.
func versionCases(advertised target.Versions) (cases []Case) {
	known := uses()
	for _, key := range slices.Sorted(maps.Keys(advertised)) {
		name, use, offered := target.APIName(key), known[key], advertised[key]
		if use == nil {
			cases = append(cases, rule(name+"/any", "", func(t *trial) { t.skip(noCase) }))
			continue
		}
		if key == kmsg.Produce {
			offered.Min = max(offered.Min, 3) // the earlier ones are advertised only for librdkafka's sake
		}
		newest := key.Request().MaxVersion()
		for version := max(offered.Min, 0); version <= min(offered.Max, newest); version++ {
			cases = append(cases, rule(fmt.Sprint(name, "/v", version), "an advertised version works", func(t *trial) {
				t.use(key, version)
				use(t)
			}))
		}
		if offered.Max > newest {
			cases = append(cases, rule(name+"/newer", "", func(t *trial) { t.skip("the suite knows no version above %d", newest) }))
		}
	}
	return cases
}

// Options selects the cases. Embed it in a kong command with `embed:""`.
type Options struct {
	Case     []string      `short:"c" placeholder:"NAME" help:"Run only these cases: Produce/bad-crc, Produce for all of its cases, or a pattern such as '*/v0'."`
	Harmful  bool          `help:"Also run the cases that could harm a server, such as oversize frames and failed logins."`
	Strict   bool          `help:"Fail a case whose answer is one that clients accept, but is not Kafka's."`
	Parallel int           `default:"16" help:"Cases that run at once, from 1 to 256."`
	Timeout  time.Duration `default:"1m" help:"The longest that a case may take, from 1s to 1h."`
}

func (o Options) choose(all []Case) ([]Case, error) {
	switch {
	case o.Parallel < 1 || o.Parallel > 256:
		return nil, fmt.Errorf("--parallel must be from 1 to 256, not %d", o.Parallel)
	case o.Timeout < time.Second || o.Timeout > time.Hour:
		return nil, fmt.Errorf("--timeout must be from 1s to 1h, not %v", o.Timeout)
	}
	for _, pattern := range o.Case {
		if !slices.ContainsFunc(all, func(c Case) bool { return c.matches(pattern) }) {
			return nil, fmt.Errorf("no case matches %q: see --list, and the versions that the server advertises", pattern)
		}
	}
	return slices.DeleteFunc(all, func(c Case) bool { return len(o.Case) > 0 && !slices.ContainsFunc(o.Case, c.matches) }), nil
}

func (c Case) matches(pattern string) bool {
	name, pattern := strings.ToLower(c.Name), strings.ToLower(pattern)
	matched, _ := path.Match(pattern, name) // a malformed pattern matches nothing
	return matched || path.Dir(name) == pattern
}

// session is what the cases of one run share.
type session struct {
	server     target.Target
	opts       Options
	advertised target.Versions
	prefix     string // of every topic and group
}

// Run calls progress, never from two goroutines at once, as each case ends. Every case removes
// what it made, even if ctx ends; those that had not begun by then are left out.
func Run(ctx context.Context, server target.Target, opts Options, progress func(done, total int)) (Report, error) {
	first, cancel := context.WithTimeout(ctx, max(opts.Timeout, time.Second))
	defer cancel()
	advertised, err := server.Versions(first)
	if err != nil {
		return Report{}, fmt.Errorf("cannot talk to %s (check the address, and whether it needs --tls): %w", server.Addr, err)
	}
	cases, err := opts.choose(slices.Concat(versionCases(advertised), Rules()))
	if err != nil {
		return Report{}, err
	}
	s := &session{server, opts, advertised, "sluice-conform-" + strings.ToLower(rand.Text()[:8])}

	var (
		results = make([]Result, len(cases))
		mu      sync.Mutex
		done    int
		group   errgroup.Group
	)
	group.SetLimit(opts.Parallel)
	for i, c := range cases {
		if c.Harmful { // these come last and one at a time, so that any damage is not blamed on another
			_ = group.Wait()
		}
		group.Go(func() error {
			if ctx.Err() == nil {
				results[i] = s.try(ctx, i, c)
				mu.Lock()
				defer mu.Unlock()
				done++
				progress(done, len(cases))
			}
			return nil
		})
	}
	_ = group.Wait() // no case returns an error
	results = slices.DeleteFunc(results, func(r Result) bool { return r.Status == "" })
	return Report{Server: server.Addr, Results: results, advertised: advertised}, context.Cause(ctx)
}
