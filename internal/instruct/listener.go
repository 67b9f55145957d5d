package instruct

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/offsets"
)

const (
	// A member in which something waits reads the requests at slowPoll, and at fastPoll for a while after each answer.
	slowPoll = 500 * time.Millisecond
	fastPoll = 50 * time.Millisecond
	// deniedPoll is its pace while it may not read them.
	deniedPoll = 3 * time.Second
	// listenOn is how long a partition goes on listening once nothing waits, so that its commit does not keep changing.
	listenOn = 5 * time.Second
	// missingFor is how long a request must be gone to count as withdrawn, and not as overwritten.
	missingFor = time.Second
	// repeatFor is how long answers are stored again each second, as a partition's last owner may overwrite them.
	repeatFor = 30 * time.Second
	// staleAfter is the age at which a request is taken for one that a dead asker has left. It allows for wrong clocks.
	staleAfter = 24 * time.Hour
)

// A Claim is a partition that a member owns.
type Claim struct {
	cluster.Partition
	Context context.Context // ends with the claim
	Route   *engine.Route
	Engine  *engine.Partition
	Search  engine.Search
	// Commit returns nil once a commit has stored all that has settled before the call. That may be the claim's last.
	Commit func(context.Context) error
	// Listens has the partition's commit say whether it looks for requests.
	Listens func(bool)
}

// A Listener carries out instructions for one member.
type Listener struct {
	board  Board
	group  string
	claims func() []Claim
	log    *slog.Logger

	wake    chan struct{}
	unsent  atomic.Bool // an asker waits to hear how its instruction has ended
	helpers sync.WaitGroup

	// Only Run uses these.
	waited    map[*engine.Partition]time.Time // when something last did
	matters   map[matterKey]*matter
	readAt    map[request]time.Time // when each was first read in that form
	stored    map[cluster.Partition]cluster.Stored
	changedAt time.Time // of the answers
	storedAt  time.Time
	deniedAt  time.Time
}

// NewListener returns a listener for the claims that the function returns at any time.
func NewListener(board Board, group string, claims func() []Claim, log *slog.Logger) *Listener {
	return &Listener{board: board, group: group, claims: claims, log: log, wake: make(chan struct{}, 1), matters: map[matterKey]*matter{}}
}

// Run listens until ctx ends, and then waits for the skips under way, which end with their claims.
func (l *Listener) Run(ctx context.Context) {
	defer l.helpers.Wait()
	for {
		pause := slowPoll
		if time.Since(l.changedAt) < skipOffer {
			pause = fastPoll
		}
		select {
		case <-time.After(pause):
		case <-l.wake:
		case <-ctx.Done():
			return
		}
		l.round()
	}
}

// Flush gives Run a moment to store the answers that askers wait for.
func (l *Listener) Flush() {
	for began := time.Now(); l.unsent.Load() && time.Since(began) < time.Second; {
		time.Sleep(fastPoll / 5)
	}
}

func (l *Listener) round() {
	listening := l.listening()
	if len(listening) == 0 && len(l.matters) == 0 || time.Since(l.deniedAt) < deniedPoll {
		return
	}
	stored, err := l.board.Load(requestsGroup(l.group), nil)
	if err == nil {
		l.attend(stored, listening)
		err = l.answer()
	}
	if !cluster.Denied(err) {
		return // an asker that gets no answer says so
	}
	if l.deniedAt.IsZero() {
		l.log.Info("messages wait, and cannot be skipped or retried by hand without Read on the groups with this prefix",
			"group", l.group, "prefix", offsets.GroupPrefix(l.group))
	}
	l.deniedAt = time.Now()
}

// listening returns the claims that are to look for requests, and has their commits say so.
func (l *Listener) listening() (claims []Claim) {
	waited := map[*engine.Partition]time.Time{}
	busy := map[*engine.Partition]bool{}
	for _, m := range l.matters {
		if a, _ := m.look(); a.State == running || a.State == searching {
			busy[m.claim.Engine] = true // its asker waits only for a partition that listens
		}
	}
	for _, c := range l.claims() {
		last := l.waited[c.Engine]
		if c.Engine.Waits() || busy[c.Engine] {
			last = time.Now()
		}
		listens := time.Since(last) < listenOn && c.Context.Err() == nil
		if c.Listens(listens); listens {
			claims, waited[c.Engine] = append(claims, c), last
		}
	}
	l.waited = waited
	return claims
}

// attend takes up the requests that are new, acts on those that are confirmed, and lets go of those that are withdrawn.
func (l *Listener) attend(stored map[cluster.Partition]cluster.Stored, listening []Claim) {
	requests, readAt := map[uint32]request{}, map[request]time.Time{}
	for _, s := range stored {
		for _, r := range decode[request](s) {
			readAt[r] = cmp.Or(l.readAt[r], time.Now())
			if time.Since(readAt[r]) < tidyAfter && time.Since(time.Unix(r.At, 0)) < staleAfter { // a live asker dates it anew
				requests[r.ID] = r
			}
		}
	}
	l.readAt = readAt
	for _, r := range requests {
		if r.Confirm != 0 {
			l.confirm(r)
			continue
		}
		fresh := slices.DeleteFunc(slices.Clone(listening), func(c Claim) bool { return l.matters[matterKey{c.Partition, r.ID}] != nil })
		if r.Skip != "" {
			l.offerSkip(r, fresh)
		} else {
			l.offerRetry(r, fresh)
		}
	}
	for key, m := range l.matters {
		if _, m.asked = requests[key.id]; m.asked {
			m.seenAt = time.Now()
		} else if time.Since(m.seenAt) > missingFor {
			m.withdraw()
		}
		if time.Since(m.seenAt) > outcomeWait { // until then its asker may be back, to hear how it has ended
			delete(l.matters, key)
		}
	}
}

// answer stores the answers that have changed.
func (l *Listener) answer() error {
	lists, acting := map[cluster.Partition][]answer{}, false
	for key, m := range l.matters {
		if a, open := m.look(); m.asked && a.State != "" {
			lists[key.Partition], acting = append(lists[key.Partition], a), acting || open
		}
	}
	all := map[cluster.Partition]cluster.Stored{}
	for p, answers := range lists {
		slices.SortFunc(answers, weightiestFirst)
		all[p] = fit(answers, l.board.MetadataLimit())
	}
	changed := maps.Clone(all)
	if !maps.Equal(all, l.stored) {
		l.changedAt = time.Now()
	}
	if time.Since(l.storedAt) < time.Second || time.Since(l.changedAt) > repeatFor {
		maps.DeleteFunc(changed, func(p cluster.Partition, s cluster.Stored) bool { return l.stored[p] == s })
	} else {
		l.storedAt = time.Now()
	}
	if err := l.board.Store(answersGroup(l.group), changed); err != nil {
		return err
	}
	l.stored = all
	l.unsent.Store(acting)
	return nil
}

// weightiestFirst puts the answers that an asker acts on where a shortage of room spares them.
func weightiestFirst(a, b answer) int {
	return cmp.Or(cmp.Compare(b.Offer, a.Offer), cmp.Compare(a.ID, b.ID))
}
