package lanes

import (
	"cmp"
	"context"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"landfall/events"
	"landfall/events/log"
	"landfall/gitexec"
	"landfall/internal/broker"
	"landfall/internal/config"
	"landfall/lanes/ledger"
	"landfall/lanes/queue"
	"landfall/projections"
)

// closePatience is how long the connection to an outside server may take to close.
const closePatience = time.Second

// A Fleet is one repository with its log. Every command works through one,
// whether or not another process is driving.
type Fleet struct {
	*ledger.Ledger
	Repo *gitexec.Repo
	Log  *log.Log

	// config is nil if the file cannot be read, and configErr then says why.
	// Only a command that records the policy needs it.
	config    *config.File
	configErr error
	nats      config.NATS
	conn      *broker.Conn
	link      forgeLink

	// observing lets one goroutine at a time look at the world.
	observing sync.Mutex
	// keeping is shared by the jobs that push what they keep, so that pushKept does not race them for the same refs.
	keeping sync.RWMutex
	// pushing makes one pushKept wait for another, so that drive does not end on an outage that is about to be over.
	pushing sync.Mutex
	// pushesStall is set while the last push of kept work met silence. Jobs then leave theirs to pushKept.
	pushesStall atomic.Bool
	shutdown    gitexec.Shutdown
}

// Dir returns the private folder, inside the repository's git folder, that holds Landfall's store and locks.
func Dir(repo *gitexec.Repo) string { return filepath.Join(repo.CommonDir, "landfall") }

// Connect reaches a repository's log without reading it, as the mending of a damaged one must.
func Connect(ctx context.Context, repo *gitexec.Repo) (*Fleet, error) {
	f := &Fleet{Repo: repo}
	f.config, f.configErr = config.Load(repo.Root)
	var err error
	if f.nats, err = f.connection(ctx); err != nil {
		return nil, err
	}
	f.conn, err = broker.Connect(ctx, broker.Options{
		Dir: Dir(repo), URL: f.nats.URL, Listen: f.nats.Listen, Creds: f.nats.Creds, CA: f.nats.CA, Cert: f.nats.Cert, Key: f.nats.Key,
	})
	if err != nil {
		return nil, err
	}
	f.nats.Replicas = cmp.Or(f.nats.Replicas, f.conn.Replicas())
	f.Log, err = log.Open(ctx, f.conn.NATS(), log.Options{
		Project: f.nats.Project, Replicas: f.nats.Replicas, HeadFile: broker.HeadFile(Dir(repo)),
	})
	if err != nil {
		f.conn.Close()
		return nil, err
	}
	return f, nil
}

// Open reaches a repository's log and folds it.
func Open(ctx context.Context, repo *gitexec.Repo) (*Fleet, error) {
	f, err := Connect(ctx, repo)
	if err != nil {
		return nil, err
	}
	if err = f.fold(ctx); err == nil {
		err = f.checkWhole(f.Head())
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *Fleet) fold(ctx context.Context) (err error) {
	f.Ledger, err = ledger.Open(ctx, f.Log, filepath.Join(Dir(f.Repo), "snapshot"))
	return err
}

// Close lets go of the log. The repository stays open.
func (f *Fleet) Close() {
	if f.Ledger != nil {
		f.SaveSnapshot()
	}
	if f.embedded() {
		f.conn.Close()
		return
	}
	// The client cannot close while it waits for a frozen server's greeting. It does so when that wait ends.
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		f.conn.Close()
	}()
	select {
	case <-closed:
	case <-time.After(closePatience):
	}
}

// A Subscription is what an outside consumer needs to read the events.
type Subscription struct {
	broker.SubscriberAccess
	Stream   string `json:"stream"`
	Subjects string `json:"subjects"`
}

// Subscription shares the log with subscribers, and says how they reach it.
func (f *Fleet) Subscription(ctx context.Context) (sub Subscription, err error) {
	if sub.SubscriberAccess, err = f.conn.SubscriberAccess(ctx); err == nil {
		sub.Stream, sub.Subjects, err = f.Log.MirrorForSubscribers(ctx)
	}
	return sub, err
}

func (f *Fleet) openQueues(ctx context.Context) (*queue.Queues, error) {
	return queue.Open(ctx, f.conn.NATS(), queue.Options{
		Project: f.nats.Project, Replicas: f.nats.Replicas, AckWait: time.Duration(f.nats.AckWait),
	})
}

// Policy returns the policy in force: the log's or, before the first drive, the file's.
func (f *Fleet) Policy() (events.Policy, error) {
	if p := ledger.Read(f.Ledger, func(s *projections.State) events.Policy { return s.Policy }); p.Base != "" {
		return p, nil
	}
	if f.config == nil {
		return events.Policy{}, f.configErr
	}
	return f.config.Policy, nil
}

// Unadopted returns how the file differs from the policy in force, which it replaces when a drive next starts.
func (f *Fleet) Unadopted() []string {
	inForce, err := f.Policy()
	if err != nil || f.config == nil {
		return nil
	}
	return config.Diff(inForce, f.config.Policy)
}

// Relocated returns the policy in force with the base and the board where the file has them,
// and reports whether that is elsewhere. Under a driver it is not, since the file changes nothing.
func (f *Fleet) Relocated(p events.Policy) (events.Policy, bool) {
	if f.config == nil || f.config.Base == p.Base && f.config.Board == p.Board || f.Driven() {
		return p, false
	}
	p.Base, p.Board, p.Remote, p.Forge = f.config.Base, f.config.Board, f.config.Remote, f.config.Forge
	return p, true
}

// configure records the file's policy, and returns how it differs from the last one.
func (f *Fleet) configure(ctx context.Context) (changes []string, err error) {
	if f.config == nil {
		return nil, f.configErr
	}
	if _, err := f.resolveBase(ctx, &f.config.Policy); err != nil {
		return nil, err
	}
	if err := f.checkOurs(ctx); err != nil {
		return nil, err
	}
	if err := f.beginLog(ctx); err != nil {
		return nil, err
	}
	if last := ledger.Read(f.Ledger, func(s *projections.State) events.Policy { return s.Policy }); last.Base != "" {
		if changes = config.Diff(last, f.config.Policy); len(changes) == 0 {
			return nil, nil
		}
	}
	return changes, f.Append(ctx, events.New(events.Configured{Policy: f.config.Policy}))
}

// beginLog appends the first event, if the log is empty.
func (f *Fleet) beginLog(ctx context.Context) error {
	if f.Head().Seq > 0 {
		return nil
	}
	err := ledger.IgnoreRefusal(f.Append(ctx, events.New(events.Opened{Format: events.Format, Log: uuid.NewString()})))
	if err == nil {
		f.mark()
	}
	return err
}
