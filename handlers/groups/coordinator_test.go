package groups_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/handlers"
	"github.com/sluice/sluice/handlers/groups"
	"github.com/sluice/sluice/handlers/journal"
	"github.com/sluice/sluice/planes/planestest"
)

// A heldJournal makes nothing that is appended safe until it is released.
type heldJournal struct {
	asked   chan struct{} // a receipt was asked, and said to wait
	openErr error

	mu      sync.Mutex
	records []journal.Record
	safe    int
	err     error
	changed func()
}

func newHeldJournal() *heldJournal { return &heldJournal{asked: make(chan struct{}, 100)} }

func (j *heldJournal) Open(_ context.Context, replay func(journal.Record) error, f func()) (journal.Receipt, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.changed = f
	err := j.openErr
	for _, r := range j.records {
		err = errors.Join(err, replay(r))
	}
	return j.receipt(len(j.records)), err
}

func (j *heldJournal) Append(records []journal.Record) (journal.Receipt, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.records = append(j.records, records...)
	return j.receipt(len(j.records)), nil
}

func (j *heldJournal) receipt(end int) journal.Receipt {
	return func() (bool, error) {
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.safe < end {
			j.asked <- struct{}{}
		}
		return j.safe >= end, j.err
	}
}

func (j *heldJournal) release(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.err = err
	if err == nil {
		j.safe = len(j.records)
	}
	j.changed()
}

func start(t *testing.T, commitTimeout time.Duration) (*groups.Coordinator, *planestest.Server) {
	c, err := groups.New(groups.Options{Topics: oneTopic{}, Limits: groups.Limits{CommitTimeout: commitTimeout}})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c, planestest.Start(t, handlers.NewMux(c.Routes()...))
}

func commit(t *testing.T, server *planestest.Server) error {
	resp, err := (&kmsg.OffsetCommitRequest{
		Version: 8, Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "orders", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 7}}},
		},
	}).RequestWith(t.Context(), server)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

func TestACommitIsAnsweredAsItsReceiptSays(t *testing.T) {
	for name, c := range map[string]struct {
		end    func(*groups.Coordinator, *heldJournal)
		wanted error
	}{
		"safe":   {func(_ *groups.Coordinator, j *heldJournal) { j.release(nil) }, nil},
		"fenced": {func(_ *groups.Coordinator, j *heldJournal) { j.release(journal.ErrFenced) }, kerr.NotCoordinator},
		"failed": {
			func(_ *groups.Coordinator, j *heldJournal) { j.release(assert.AnError) }, kerr.CoordinatorNotAvailable,
		},
		"resigned": {func(c *groups.Coordinator, _ *heldJournal) { c.Resign(0) }, kerr.NotCoordinator},
	} {
		t.Run(name, func(t *testing.T) {
			coordinator, server := start(t, time.Hour)
			j := newHeldJournal()
			require.NoError(t, <-coordinator.Lead(0, 1, j))
			answer := make(chan error)
			go func() { answer <- commit(t, server) }()
			<-j.asked
			<-j.asked // the second time, the call is on the waitlist
			c.end(coordinator, j)
			assert.Equal(t, c.wanted, <-answer)
		})
	}
}

func TestACommitThatNeverBecomesSafeTimesOut(t *testing.T) {
	coordinator, server := start(t, time.Millisecond)
	require.NoError(t, <-coordinator.Lead(0, 1, newHeldJournal()))
	assert.Equal(t, kerr.CoordinatorNotAvailable, commit(t, server))
}

func TestAShardAnswersOnlyWhenItIsLedAndLoaded(t *testing.T) {
	coordinator, server := start(t, time.Hour)
	assert.Equal(t, kerr.NotCoordinator, commit(t, server))
	require.NoError(t, <-coordinator.Lead(1-groups.ShardOf("g", 2), 2, newHeldJournal()))
	assert.Equal(t, kerr.NotCoordinator, commit(t, server))
	require.ErrorIs(t, <-coordinator.Lead(groups.ShardOf("g", 2), 2, &heldJournal{
		openErr: assert.AnError,
	}), assert.AnError)
	assert.Equal(t, kerr.CoordinatorNotAvailable, commit(t, server))
}

func TestBadOptionsAreNamed(t *testing.T) {
	for field, opts := range map[string]groups.Options{
		"Topics":           {},
		"RetentionCheck":   {Topics: oneTopic{}, Limits: groups.Limits{RetentionCheck: -1}},
		"MaxMetadataBytes": {Topics: oneTopic{}, Limits: groups.Limits{MaxMetadataBytes: 1 << 15}},
	} {
		_, err := groups.New(opts)
		assert.ErrorContains(t, err, field)
	}
}

func TestShardOfAgreesWithJava(t *testing.T) {
	assert.EqualValues(t, 3556498%50, groups.ShardOf("test", 50))
	assert.EqualValues(t, 0, groups.ShardOf("polygenelubricants", 50), "its hash is the least int")
}
