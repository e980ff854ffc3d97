package groups

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/sluice/sluice/handlers/groups/internal/consumer"
	"github.com/sluice/sluice/handlers/groups/internal/group"
	"github.com/sluice/sluice/handlers/logs/recordapi"
)

// Options are what a [Coordinator] needs. Only Topics is required.
type Options struct {
	Topics Topics
	Limits

	// Verify is [recordapi.Transactions.Verify]. If it is nil, TxnOffsetCommit is not served.
	Verify func(context.Context, recordapi.Verification) []error

	// Logger is told of journals that cannot be loaded. By default nothing is logged.
	Logger *slog.Logger

	// Level is for a cluster that is upgraded a node at a time. It returns the highest level of record
	// that every node understands, and nothing newer is written. Level 2 adds a commit's own retention,
	// which at level 1 lasts only until the shard is next loaded, and the consumer protocol. By default
	// there is no limit.
	Level func() int

	// Settings returns a group's own settings, which [ConsumerLimits.CheckSettings] has accepted. It is
	// called concurrently, and must not block. By default no group has any.
	Settings func(group string) map[string]string
}

// Topics is the server's current view of its topics. Its methods are called concurrently, and must not block.
type Topics interface {
	// Named returns no partitions for an unknown topic.
	Named(name string) (id [16]byte, partitions int)
	// NameOf returns the name of the topic that has an id.
	NameOf(id [16]byte) (name string, known bool)
	// Names returns every topic's name, in any order.
	Names() []string
	// Revision is never negative, and changes whenever a topic is created, grown or deleted. It may at other times.
	Revision() int64
}

// Limits bound a coordinator's groups. A zero field takes its default.
type Limits struct {
	// MinSession and MaxSession bound the session timeout that a classic member may ask for. They
	// default to 6 seconds and 30 minutes.
	MinSession, MaxSession time.Duration

	// InitialDelay is how long an empty group waits for another member. By default it does not wait.
	InitialDelay time.Duration

	// MaxMembers is the size of the largest classic group. The default is 5,000.
	MaxMembers int

	// MaxBytes bounds the estimated memory of all groups and offsets. The default is 256 MiB.
	MaxBytes int64

	// MaxMetadataBytes bounds the text committed with one offset, in characters as Kafka counts it. The default
	// is 4,096, and a negative value allows none.
	MaxMetadataBytes int

	// CommitTimeout is how long an answer waits for the journal. The default is 5 seconds.
	CommitTimeout time.Duration

	// Retention is how long unused offsets are kept, and RetentionCheck how often that is checked.
	// They default to 7 days and 10 minutes.
	Retention, RetentionCheck time.Duration

	// Consumer bounds the groups that use the consumer protocol.
	Consumer ConsumerLimits
}

func (o Options) withDefaults() Options {
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.Level == nil {
		o.Level = func() int { return math.MaxInt }
	}
	if o.Settings == nil {
		o.Settings = func(string) map[string]string { return nil }
	}
	o.Consumer = o.Consumer.withDefaults()
	o.MinSession = cmp.Or(o.MinSession, 6*time.Second)
	o.MaxSession = cmp.Or(o.MaxSession, 30*time.Minute)
	o.MaxMembers = cmp.Or(o.MaxMembers, 5000)
	o.MaxBytes = cmp.Or(o.MaxBytes, 256<<20)
	o.MaxMetadataBytes = max(cmp.Or(o.MaxMetadataBytes, 4096), 0)
	o.CommitTimeout = cmp.Or(o.CommitTimeout, 5*time.Second)
	o.Retention = cmp.Or(o.Retention, 7*24*time.Hour)
	o.RetentionCheck = cmp.Or(o.RetentionCheck, 10*time.Minute)
	return o
}

func (o Options) check() error {
	if o.Topics == nil {
		return errors.New("groups: Options.Topics is required")
	}
	if o.MaxMetadataBytes > math.MaxInt16 {
		return fmt.Errorf("groups: MaxMetadataBytes is %d, but a reply can hold only %d", o.MaxMetadataBytes,
			math.MaxInt16)
	}
	for name, value := range map[string]int64{
		"MinSession": int64(o.MinSession), "MaxSession": int64(o.MaxSession), "InitialDelay": int64(o.InitialDelay),
		"MaxMembers": int64(o.MaxMembers), "MaxBytes": o.MaxBytes, "CommitTimeout": int64(o.CommitTimeout),
		"Retention": int64(o.Retention), "RetentionCheck": int64(o.RetentionCheck),
	} {
		if value < 0 {
			return fmt.Errorf("groups: %s is negative; leave it zero for the default", name)
		}
	}
	return o.Consumer.check()
}

func (o Options) config() group.Config {
	return group.Config{
		MinSession: o.MinSession, MaxSession: o.MaxSession, InitialDelay: o.InitialDelay,
		MaxMembers: o.MaxMembers, MaxMetadataBytes: o.MaxMetadataBytes,
		Retention: o.Retention, SweepEvery: o.RetentionCheck,
		Budget: &group.Budget{MaxBytes: o.MaxBytes}, NewID: rand.Text, Level: o.Level, Topics: o.Topics,
		Upgrades: !o.Consumer.NoUpgrade, Downgrades: !o.Consumer.NoDowngrade,
		Consumer: &consumer.Config{
			MaxMembers: o.Consumer.MaxMembers, Assignors: o.Consumer.Assignors,
			PatternRefresh: o.Consumer.PatternRefresh, Topics: o.Topics,
			Timing: func(id string) consumer.Timing { return o.Consumer.timing(o.Settings(id)) },
		},
	}
}
