package txn

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/handlers/logs/recordapi"
)

const modelPartitions = 3

// A model is producers and partitions around a shard, with a network that loses, repeats and delays.
type model struct {
	*world
	rng      *rand.Rand
	older    bool // its protocol cannot tell a late request from a new one, so only markers are delayed
	safe     int  // how much of the journal would survive a failover
	inFlight []func()
	logs     [modelPartitions]map[int64]*producerInLog
	attempts []*attempt
}

type producerInLog struct {
	epoch  int16
	serial int64
	open   []*attempt
}

// An attempt is one transaction, as its producer sees it.
type attempt struct {
	partitions             []int
	written                int // of those, how many are acknowledged
	askedCommit, committed bool
	aborted                bool
	visible                [modelPartitions]int
}

// A process is one holder of a transactional id. It heeds only the answer to its latest request.
type process struct {
	*model
	id       string
	producer Producer
	unsure   bool // it needs an epoch
	attempt  *attempt
	aborting bool
	asked    int
}

func (m *model) chance(percent int) bool { return m.rng.IntN(100) < percent }

func (m *model) send(deliver func()) {
	if m.older {
		deliver()
	} else {
		m.inFlight = append(m.inFlight, deliver)
	}
}

func (m *model) deliverOne() {
	if len(m.inFlight) == 0 {
		return
	}
	i := len(m.inFlight) - 1
	if m.chance(25) {
		i = m.rng.IntN(len(m.inFlight))
	}
	deliver := m.inFlight[i]
	if !m.chance(15) {
		m.inFlight = slices.Delete(m.inFlight, i, i+1)
	}
	deliver()
}

// answered reports whether an answer leaves the coordinator, which it does only once the journal is safe.
func (m *model) answered() bool {
	if m.chance(10) {
		return false
	}
	m.safe = len(m.log)
	return true
}

func (m *model) inLog(partition int, producerID int64) *producerInLog {
	if m.logs[partition] == nil {
		m.logs[partition] = map[int64]*producerInLog{}
	}
	if m.logs[partition][producerID] == nil {
		m.logs[partition][producerID] = &producerInLog{}
	}
	return m.logs[partition][producerID]
}

func (m *model) mark(partition int, marker recordapi.Marker) {
	p := m.inLog(partition, marker.ProducerID)
	late := marker.ProducerEpoch == p.epoch && (marker.TransactionVersion == withNewEpoch || marker.Serial <= p.serial)
	if marker.ProducerEpoch < p.epoch || late {
		return
	}
	for _, a := range p.open {
		if marker.Commit {
			a.visible[partition]++
		}
	}
	p.epoch, p.serial, p.open = marker.ProducerEpoch, marker.Serial, nil
}

// finishOne takes an ending one step on.
func (m *model) finishOne() {
	if len(m.endings) == 0 {
		return
	}
	i := m.rng.IntN(len(m.endings))
	e := &m.endings[i]
	if len(e.Partitions) > 0 {
		partition, marker := int(e.Partitions[0].Partition), e.Marker
		m.safe, e.Partitions = len(m.log), e.Partitions[1:]
		m.mark(partition, marker)
		m.inFlight = append(m.inFlight, func() { m.mark(partition, marker) })
	} else if m.Complete(m.now, e.ID) == nil {
		m.endings = slices.Delete(m.endings, i, i+1)
	}
}

func (p *process) act() {
	p.asked++
	asked, as, a := p.asked, p.producer, p.attempt
	heard := func(err *kerr.Error) bool {
		if !p.answered() || asked != p.asked || err == ErrEnding || err != nil && err.Retriable {
			return false
		}
		p.asked++
		if err != nil { // it first tries to recover, and then starts afresh
			if p.unsure {
				p.producer = Nobody
			}
			p.unsure, p.attempt = true, nil
		}
		return err == nil
	}
	switch {
	case p.unsure:
		p.send(func() {
			if given, err := p.Init(p.now, p.id, timeoutMillis, as); heard(err) {
				p.producer, p.unsure = given, false
			}
		})
	case a == nil:
		p.attempt, p.aborting = &attempt{partitions: p.rng.Perm(modelPartitions)[:1+p.rng.IntN(modelPartitions)]}, false
		p.attempts = append(p.attempts, p.attempt)
	case p.aborting || !a.askedCommit && p.chance(8):
		p.aborting = true
		p.end(as, a, false, heard)
	case a.written < len(a.partitions):
		p.write(as, a, heard)
	default:
		a.askedCommit = true
		p.end(as, a, true, heard)
	}
	require.LessOrEqual(p.t, p.producer.Epoch, int16(lastEpoch))
}

func (p *process) write(as Producer, a *attempt, heard func(*kerr.Error) bool) {
	partition := a.partitions[a.written]
	p.send(func() {
		if err := p.Add(p.now, p.id, as, []Partition{{Topic: "t", Partition: int32(partition)}}); err != nil {
			heard(err)
			return
		}
		p.safe = len(p.log)
		p.send(func() {
			log := p.inLog(partition, as.ID)
			if as.Epoch < log.epoch {
				heard(kerr.InvalidProducerEpoch)
				return
			}
			if as.Epoch > log.epoch {
				log.serial = 0
			}
			if log.epoch = as.Epoch; !slices.Contains(log.open, a) { // sequences see to repeats
				log.open = append(log.open, a)
			}
			if heard(nil) {
				a.written++
			}
		})
	})
}

func (p *process) end(as Producer, a *attempt, commit bool, heard func(*kerr.Error) bool) {
	p.send(func() {
		next, err := as, (*kerr.Error)(nil)
		if p.older {
			err = p.End(p.now, p.id, as, commit)
		} else {
			next, err = p.EndInNewEpoch(p.now, p.id, as, commit)
		}
		if heard(err) {
			a.committed, a.aborted = commit, !commit
			p.producer, p.attempt = next, nil
		}
	})
}

func (m *model) run() {
	m.inEpoch("a", lastEpoch-int16(m.rng.IntN(10)))
	var processes []*process
	for _, id := range []string{"a", "b", "b"} { // the last two fence each other
		processes = append(processes, &process{model: m, id: id, producer: Nobody, unsure: true})
	}
	for range 1500 {
		switch roll := m.rng.IntN(200); {
		case roll < 55:
			processes[m.rng.IntN(21)/10].act()
		case roll < 145:
			m.deliverOne()
		case roll < 190:
			m.finishOne()
		case roll < 194:
			m.pass(time.Duration(m.rng.IntN(timeoutMillis/2)) * time.Millisecond)
		case roll < 198:
			m.failure, m.noIDs = nil, m.chance(20)
			if m.chance(10) {
				m.failure = kerr.CoordinatorNotAvailable
			}
		default:
			m.log = m.log[:m.safe+m.rng.IntN(len(m.log)-m.safe+1)]
			m.failOver()
		}
	}
	m.failure, m.noIDs = nil, false
	for len(m.inFlight)+len(m.open) > 0 {
		m.deliverOne()
		m.finishOne()
		m.pass(time.Second)
	}
}

func (m *model) check(t *testing.T) (commits int) {
	for partition, log := range m.logs {
		for id, p := range log {
			require.Empty(t, p.open, "producer %d hangs in partition %d", id, partition)
		}
	}
	for i, a := range m.attempts {
		var whole [modelPartitions]int
		for _, partition := range a.partitions {
			whole[partition] = 1
		}
		if a.committed || a.visible != [modelPartitions]int{} {
			require.Equal(t, whole, a.visible, "transaction %d is not whole", i)
			require.True(t, a.askedCommit && !a.aborted, "transaction %d was not meant to commit", i)
			commits++
		}
	}
	before := map[string]transaction{}
	for id, held := range m.byID {
		before[id] = *held
	}
	m.failOver()
	require.Len(t, m.byID, len(before))
	for id, loaded := range m.byID {
		require.Equal(t, before[id], *loaded)
	}
	return commits
}

func TestTransactionsAreAtomicWhateverIsLostLateOrRepeated(t *testing.T) {
	t.Parallel()
	seeds, commits := 100, 0
	if os.Getenv("SLUICE_FULL") != "" {
		seeds = 20_000
	}
	for seed := range seeds {
		require.True(t, t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := &model{world: newWorld(t), rng: rand.New(rand.NewPCG(uint64(seed), 0)), older: seed%3 == 0}
			m.run()
			commits += m.check(t)
		}))
	}
	require.Greater(t, commits, 10*seeds, "the model hardly commits")
}
