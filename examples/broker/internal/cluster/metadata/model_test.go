package metadata

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A world is the real state machine, and models of one partition's replicas, under a seeded schedule of faults.
type world struct {
	*cluster
	random *rand.Rand
	nodes  []*node
	serial int32

	flushesEach  bool // flush.messages=1
	trustsReboot bool // a planted bug

	// committed is all that a high watermark has covered, and acknowledged the part of it up to the last
	// record that a leader both wrote and committed.
	committed    []record
	acknowledged int
	// destroyed is set while faults have left no replica with all that was acknowledged.
	destroyed bool

	trace   []func() string
	failure string
	tally   *tally
}

type tally struct{ commits, comparisons, resets, waits, conflicts int }

func newWorld(seed uint64, counts *tally) *world {
	w := &world{cluster: &cluster{new(Image)}, random: rand.New(rand.NewPCG(seed, 0)), tally: counts}
	w.flushesEach = w.random.IntN(3) == 0
	w.cluster.do(Command{RaiseLevel: &LevelRaise{Level: SecondLevel}})
	var replicas []int32
	for id := range int32(2 + w.random.IntN(3)) {
		n := &node{id: id, disk: disk{directory: "first"}, running: true, registered: true}
		w.cluster.do(Command{Arrive: &Arrival{Broker: Broker{ID: id, Incarnation: "first", Directory: n.directory}, DefaultMinISR: 2}})
		n.epoch = w.Version
		n.past.BrokerEpoch = n.epoch
		w.cluster.do(Command{Unfence: w.ref(id)})
		w.nodes, replicas = append(w.nodes, n), append(replicas, id)
	}
	w.cluster.do(Command{CreateTopics: []NewTopic{{Name: "t", ID: topicID, Assignment: [][]int32{replicas}}}})
	for _, n := range w.nodes {
		n.learn(w.first())
	}
	return w
}

func (w *world) fail(format string, args ...any) {
	if w.failure == "" {
		w.failure = fmt.Sprintf(format, args...)
		w.note("FAILED", nil)
	}
}

func (w *world) note(event string, n *node) {
	if w.trace == nil { // only the replay of a failed seed keeps one
		return
	}
	line := event
	if n != nil {
		line = fmt.Sprintf("%s %d: log %v, watermark %d, fault %v", event, n.id, n.log, n.watermark, n.fault)
	}
	state := w.first()
	w.trace = append(w.trace, func() string { return fmt.Sprintf("%s\n\t%+v", line, state) })
}

// do checks each leader that a command elects.
func (w *world) do(command Command) Result {
	before := w.first()
	result := w.cluster.do(command)
	after := w.first()
	if after.Leader == NoLeader || after.Leader == before.Leader {
		return result
	}
	if before.Leader == NoLeader {
		w.tally.comparisons++
	}
	leader, isReset := w.nodes[after.Leader], after.Reset != before.Reset
	held := shared(leader.log, w.committed)
	switch {
	case !leader.registered || leader.epoch != w.ref(leader.id).Epoch: // it has died, and will be judged when it returns
	case isReset && held < w.acknowledged && !w.destroyed:
		w.fail("%d leads with %d of %d acknowledged records, though a whole copy exists", leader.id, held, w.acknowledged)
	case !isReset && held < len(w.committed):
		w.fail("%d is taken for whole with %d of %d committed records", leader.id, held, len(w.committed))
	}
	if isReset {
		w.tally.resets++
		w.committed, w.acknowledged, w.destroyed = w.committed[:held], min(w.acknowledged, held), false
	}
	return result
}

func (w *world) hasWholeCopy() bool {
	return slices.ContainsFunc(w.nodes, func(n *node) bool { return shared(n.log, w.committed) >= w.acknowledged })
}

func (w *world) commit(leader *node) {
	if !leader.advance() {
		return
	}
	covered := leader.log[:leader.watermark]
	if shared(covered, w.committed) < min(len(covered), len(w.committed)) {
		w.fail("%d commits records in place of others", leader.id)
	}
	if len(covered) > len(w.committed) {
		w.committed = covered
		w.tally.commits++
	}
	if covered[len(covered)-1].epoch == leader.view.LeaderEpoch {
		w.acknowledged = max(w.acknowledged, len(covered))
	}
}

func (w *world) store(n *node, log []record) {
	n.log = slices.Clip(log)
	if w.flushesEach {
		n.synced = n.log
	}
}

func (w *world) write(n *node) {
	if n.leads() {
		w.serial++
		w.store(n, append(n.log, record{n.view.LeaderEpoch, w.serial}))
		w.commit(n)
	}
}

func (w *world) fetch(n *node) {
	if !n.registered || n.view.Leader == NoLeader || n.view.Leader == n.id || n.fault == Unreadable {
		return
	}
	leader, tip := w.nodes[n.view.Leader], n.tip()
	if !leader.leads() || leader.view.LeaderEpoch != n.view.LeaderEpoch {
		return
	}
	if theirs := endOfEpoch(leader.log, tip.Epoch); tip.End > 0 && (theirs.Epoch != tip.Epoch || theirs.End < tip.End) {
		w.cutBack(n, theirs)
		return
	}
	leader.acked[n.id] = len(n.log)
	w.commit(leader)
	if !leader.view.inSync(n.id) && len(n.log) >= max(leader.watermark, leader.firstOffset) {
		w.proposeISR(leader, slices.Concat(leader.view.ISR, []int32{n.id}), n)
	}
	if more := len(leader.log) - len(n.log); more > 0 {
		w.store(n, leader.log[:len(leader.log)-w.random.IntN(more)])
	}
	n.watermark = min(max(n.watermark, leader.watermark), len(n.log))
}

func (w *world) cutBack(n *node, theirs Mark) {
	cut := int(min(theirs.End, endOfEpoch(n.log, theirs.Epoch).End))
	switch {
	case slices.Contains(n.view.Unheard, n.id):
		return
	case cut < n.vouched():
		w.fail("%d objects to a leader, though every fault was owned up to", n.id)
		return
	}
	dropsAnEpoch := markAt(n.log, cut).Epoch < n.tip().Epoch
	n.log, n.watermark = n.log[:cut:cut], min(n.watermark, cut)
	if dropsAnEpoch {
		n.synced = n.log
	}
	if !w.destroyed && !w.hasWholeCopy() {
		w.fail("%d has cut the last whole copy", n.id)
	}
}

func (w *world) proposeISR(leader *node, isr []int32, joiner *node) {
	if leader.proposal != nil {
		return
	}
	epochs := make([]int64, len(isr))
	if joiner != nil {
		epochs[len(isr)-1] = joiner.epoch
	}
	leader.proposal = &ISRChange{
		TopicID: topicID, LeaderEpoch: leader.view.LeaderEpoch, PartitionEpoch: leader.view.PartitionEpoch, ISR: isr, BrokerEpochs: epochs,
	}
}

func (w *world) dropLaggard(n *node) {
	if laggard := int32(w.random.IntN(len(w.nodes))); n.leads() && laggard != n.id {
		w.proposeISR(n, without(n.view.ISR, []int32{laggard}), nil)
	}
}

// talk is one exchange with the controller: the metadata, then reports and proposals, then a heartbeat.
func (w *world) talk(n *node) {
	if !n.running {
		return
	}
	if !n.registered {
		w.register(n)
		return
	}
	self := BrokerRef{n.id, n.epoch}
	if n.proposal != nil {
		result := w.do(Command{AlterISR: &ISRProposal{Leader: self, Changes: []ISRChange{*n.proposal}}})
		if result.ISRs[0].ErrorCode != 0 {
			n.proposal.ISR = n.view.ISR
			n.proposal.BrokerEpochs = make([]int64, len(n.view.ISR))
		}
	}
	n.learn(w.first())
	if n.rotten = n.rotten && (n.view.Leader == NoLeader || n.view.inSync(n.id)); n.rotten {
		n.fault = Damaged
	}
	report := LogReport{TopicID: topicID, LeaderEpoch: n.view.LeaderEpoch, Fault: n.fault}
	if _, reported := n.view.CopyOf(n.id); n.view.Leader == NoLeader && !reported {
		report.Copy = n.describe()
	}
	if report.Copy != nil || w.Heeds(n.view, n.id, n.fault) {
		w.do(Command{Report: &Reports{Broker: self, Logs: []LogReport{report}}})
	}
	if n.fault != Unreadable {
		n.fault = NoFault
	}
	n.past.BrokerEpoch = n.epoch
	if w.brokers[n.id].Fenced {
		w.do(Command{Unfence: &self})
	}
}

func (w *world) register(n *node) {
	w.fence(n)
	w.serial++
	w.do(Command{Arrive: &Arrival{
		Broker: Broker{ID: n.id, Incarnation: strconv.Itoa(int(w.serial)), Directory: n.directory}, Past: n.past, DefaultMinISR: 2,
	}})
	n.registered, n.epoch, n.past.Stop, n.acked = true, w.Version, Killed, nil
	n.view = Partition{Leader: NoLeader}
	n.open()
}

func (w *world) fence(n *node) {
	if !w.brokers[n.id].Fenced {
		w.do(Command{Fence: []BrokerRef{*w.ref(n.id)}})
	}
}

// unregister is a mistake, since every broker returns. It must cost nothing.
func (w *world) unregister(n *node) {
	if !n.registered {
		w.do(Command{Unregister: w.ref(n.id)})
	}
}

func (w *world) sync(n *node) {
	if n.registered {
		n.synced = n.log
	}
}

func (w *world) checkpoint(n *node) {
	if n.registered {
		n.disk.watermark = markAt(n.log, n.watermark)
	}
}

func (w *world) start(n *node) { n.running = true }

func (w *world) kill(n *node) {
	if n.registered {
		n.past.Stop = Killed
	}
	n.running, n.registered, n.proposal, n.rotten = false, false, nil, false
}

func (w *world) stop(n *node) {
	if !n.registered || n.past.BrokerEpoch != n.epoch || n.fault == Unreadable {
		return
	}
	w.do(Command{ShutDown: w.ref(n.id)})
	w.sync(n)
	w.checkpoint(n)
	w.kill(n)
	n.past.Stop = Clean
}

// losePower keeps any part of what was not synced, or else brings back what an unsynced cut removed.
func (w *world) losePower(n *node) {
	w.kill(n)
	if n.past.Stop == Killed && !w.trustsReboot {
		n.past.Stop = Rebooted
	}
	safe := shared(n.log, n.synced)
	if safe < len(n.synced) && w.random.IntN(2) == 0 {
		n.log = n.synced
	} else {
		n.log = slices.Clip(n.log[:safe+w.random.IntN(len(n.log)-safe+1)])
	}
	n.synced = n.log
}

func (w *world) loseAllPower(*node) {
	for _, n := range w.nodes {
		w.losePower(n)
	}
	if w.flushesEach && !w.destroyed && !w.hasWholeCopy() {
		w.fail("a loss of power has lost records that were flushed")
	}
}

func (w *world) killAll(*node) {
	var refs []BrokerRef
	for _, n := range w.nodes {
		w.kill(n)
		refs = append(refs, *w.ref(n.id))
	}
	w.do(Command{Fence: refs})
}

// flipBit costs the log its end, which the next process finds. One that is killed as it starts has cut the log all the same.
func (w *world) flipBit(n *node) {
	if !n.running && len(n.log) > 0 {
		n.log = slices.Clip(n.log[:w.random.IntN(len(n.log))])
		n.synced, n.disk.fault = n.log, max(n.disk.fault, Short)
	}
}

func (w *world) breakLog(n *node) {
	if !n.running {
		n.disk.fault = Unreadable
		n.past.Stop = min(n.past.Stop, Rebooted)
	}
}

func (w *world) empty(n *node) {
	if !n.running {
		w.serial++
		n.disk = disk{directory: strconv.Itoa(int(w.serial))}
	}
}

func (w *world) copyDirectory(n *node) {
	n.backup = new(n.disk)
	if n.registered || n.past.Stop != Clean {
		n.backup.past.Stop = Copied
	}
}

func (w *world) restore(n *node) {
	if !n.running && n.backup != nil {
		n.disk = *n.backup
		n.synced = n.log
	}
}

func (w *world) failWrites(n *node) {
	if n.registered && n.fault == NoFault {
		n.fault = Unwritable
	}
}

// rot leaves the records in place, so it tests only who is elected.
func (w *world) rot(n *node) {
	n.rotten = n.leads()
}

func (w *world) setMinISR(*node) {
	value := strconv.Itoa(1 + w.random.IntN(3))
	w.do(Command{AlterConfigs: []ConfigChange{{TopicID: topicID, Values: map[string]*string{minISRSetting: &value}}}})
}

func (w *world) prefer(*node) {
	w.do(Command{Elect: []Election{{TopicID: topicID, Partitions: []int32{0}}}})
}

type event struct {
	name string
	act  func(*world, *node)
}

// events has each as often as it should happen.
var events = slices.Concat(
	slices.Repeat([]event{{"fetch", (*world).fetch}, {"talk", (*world).talk}}, 50),
	slices.Repeat([]event{{"write", (*world).write}, {"start", (*world).start}}, 20),
	slices.Repeat([]event{{"sync", (*world).sync}, {"checkpoint", (*world).checkpoint}, {"fence", (*world).fence}}, 4),
	slices.Repeat([]event{{"flip", (*world).flipBit}, {"restore", (*world).restore}, {"copy", (*world).copyDirectory}}, 3),
	slices.Repeat([]event{{"kill", (*world).kill}, {"stop", (*world).stop}, {"lag", (*world).dropLaggard}}, 2),
	[]event{
		{"power", (*world).losePower}, {"all power", (*world).loseAllPower}, {"kill all", (*world).killAll},
		{"empty", (*world).empty}, {"break", (*world).breakLog}, {"full", (*world).failWrites},
		{"min ISR", (*world).setMinISR}, {"prefer", (*world).prefer}, {"rot", (*world).rot},
		{"unregister", (*world).unregister},
	},
)

func (w *world) step(e event, n *node) {
	e.act(w, n)
	w.destroyed = w.destroyed || !w.hasWholeCopy()
	w.note(e.name, n)
}

// run ends with every node up and no more faults. All must then hold the same log, or say that they cannot.
func (w *world) run() {
	for i := 0; i < 400 && w.failure == ""; i++ {
		w.step(events[w.random.IntN(len(events))], w.nodes[w.random.IntN(len(w.nodes))])
		if w.first().Leader == NoLeader && w.first().Copies != nil {
			w.tally.waits++
		}
	}
	for _, n := range w.nodes {
		if n.fault == Unreadable {
			w.kill(n)
		}
		if n.disk.fault == Unreadable {
			n.disk.fault = Short
		}
		w.start(n)
	}
	for round := 0; round < 100 && w.failure == ""; round++ {
		for _, n := range w.nodes {
			w.step(event{"talk", (*world).talk}, n)
			w.step(event{"fetch", (*world).fetch}, n)
		}
		if w.healed() {
			return
		}
	}
	if wait := w.Waiting(w.first()); wait != nil && wait.Conflict && w.haveParted() {
		w.tally.conflicts++
		return
	}
	w.fail("the partition never heals")
}

func (w *world) healed() bool {
	p := w.first()
	if p.Leader == NoLeader || len(p.ISR) < len(w.nodes) {
		return false
	}
	return !slices.ContainsFunc(w.nodes, func(n *node) bool {
		return !n.registered || !slices.Equal(n.log, w.nodes[p.Leader].log) || shared(n.log, w.committed) < len(w.committed)
	})
}

func (w *world) haveParted() bool {
	return slices.ContainsFunc(w.nodes, func(a *node) bool {
		return slices.ContainsFunc(w.nodes, func(b *node) bool { return shared(a.log, b.log) < min(len(a.log), len(b.log)) })
	})
}

func replay(seed uint64) string {
	w := newWorld(seed, new(tally))
	w.trace = []func() string{}
	w.run()
	var lines []string
	for _, line := range w.trace {
		lines = append(lines, line())
	}
	return strings.Join(lines, "\n")
}

func TestNoScheduleOfFaultsLosesTheLastWholeCopy(t *testing.T) {
	schedules := 3000
	if os.Getenv("SLUICE_FULL") != "" {
		schedules = 100_000
	} else if testing.Short() {
		schedules = 300
	}
	var counts tally
	for seed := range uint64(schedules) {
		w := newWorld(seed, &counts)
		w.run()
		if w.failure != "" {
			require.FailNow(t, w.failure, "seed %d:\n%s", seed, replay(seed))
		}
	}
	t.Logf("%d schedules: %+v", schedules, counts)
	require.Greater(t, min(counts.commits, counts.comparisons, counts.resets, counts.waits), schedules/2, "the schedules reach every part")
	require.LessOrEqual(t, counts.conflicts, schedules/100, "few need an operator")
}

// In this schedule a loss of power undoes a cut, in a log whose saved high watermark lies beyond it.
func TestRecordsThatComeBackAfterACutAreNotTakenForCommitted(t *testing.T) {
	w := newWorld(52035, new(tally))
	w.run()
	require.Empty(t, w.failure)
}

func TestTheModelCatchesAShortLogThatIsTrusted(t *testing.T) {
	for seed := range uint64(3000) {
		w := newWorld(seed, new(tally))
		w.trustsReboot = true
		w.run()
		if w.failure != "" {
			return
		}
	}
	require.FailNow(t, "no schedule failed")
}
