// Package fleet opens a repository together with its log. It is what every command starts from, whether or not a daemon is running.
// A fleet records the policy, observes the base and the board, and takes a person's decisions. It starts no agent and no gate.
package fleet

import (
	"cmp"
	"context"
	"path/filepath"
	"sync"
	"time"

	"landfall/events"
	"landfall/events/log"
	"landfall/events/log/natsretry"
	"landfall/gitexec"
	"landfall/internal/broker"
	"landfall/internal/clock"
	"landfall/internal/config"
	"landfall/lanes/boards"
	"landfall/lanes/commits"
	"landfall/lanes/ledger"
	"landfall/lanes/refstore"
	"landfall/projections"
)

// closeTimeout is how long the connection to an outside server may take to close.
const closeTimeout = time.Second

// A Fleet is one repository with its log.
type Fleet struct {
	Repo *gitexec.Repo
	Log  *log.Log
	// Ledger is the folded state, and the way to append. It is nil after Connect, until Fold.
	Ledger *ledger.Ledger
	Refs   *refstore.Stores
	Clock  clock.Clock
	// NATS says where the log is.
	NATS config.NATS

	// config is nil if the file cannot be read, and configErr then says why.
	config    *config.File
	configErr error
	conn      *broker.Conn
	forge     *forgeCache
	// observing lets one goroutine at a time observe.
	observing sync.Mutex
}

// Dir returns the private folder, inside the repository's git folder, that holds Landfall's store and locks.
func Dir(repo *gitexec.Repo) string { return filepath.Join(repo.CommonDir, "landfall") }

// TranscriptPath returns the file to which a running job's transcript is written.
func TranscriptPath(repo *gitexec.Repo, id events.JobID) string {
	return filepath.Join(Dir(repo), "live", string(id))
}

// Open connects to a repository's log and folds it.
func Open(ctx context.Context, repo *gitexec.Repo, c clock.Clock) (*Fleet, error) {
	f, err := Connect(ctx, repo, c)
	if err != nil {
		return nil, err
	}
	if err = f.Fold(ctx); err == nil {
		err = f.CheckComplete(f.Ledger.Head())
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Connect connects to a repository's log without reading it, so it also works on a damaged log.
func Connect(ctx context.Context, repo *gitexec.Repo, c clock.Clock) (*Fleet, error) {
	f := &Fleet{Repo: repo, Clock: c, forge: new(forgeCache)}
	f.config, f.configErr = config.Load(repo.Root)
	var err error
	if f.NATS, err = f.findLog(ctx); err != nil {
		return nil, err
	}
	f.setLedger(nil)
	f.conn, err = broker.Connect(ctx, broker.Options{
		Dir: Dir(repo), URL: f.NATS.URL, Listen: f.NATS.Listen, Creds: f.NATS.Creds, CA: f.NATS.CA, Cert: f.NATS.Cert, Key: f.NATS.Key,
	})
	if err != nil {
		return nil, err
	}
	f.NATS.Replicas = cmp.Or(f.NATS.Replicas, f.conn.Replicas())
	f.Log, err = log.Open(ctx, f.conn.NATS(), log.Options{
		Project: f.NATS.Project, Replicas: f.NATS.Replicas, HeadFile: broker.HeadFile(Dir(repo)), RetryFor: c.Timeout(natsretry.DefaultRetryFor),
	})
	if err != nil {
		f.conn.Close()
		return nil, err
	}
	return f, nil
}

// WithoutLog returns a fleet that has a config and an empty state, but no log. It cannot append, and need not be closed.
func WithoutLog(repo *gitexec.Repo, file *config.File, c clock.Clock) *Fleet {
	f := &Fleet{Repo: repo, Clock: c, NATS: file.NATS, config: file, forge: new(forgeCache)}
	f.setLedger(ledger.Detached(projections.New()))
	return f
}

// Fold reads the log into f.Ledger.
func (f *Fleet) Fold(ctx context.Context) error {
	l, err := ledger.Open(ctx, f.Log, filepath.Join(Dir(f.Repo), "snapshot"), f.Clock)
	f.setLedger(l)
	return err
}

func (f *Fleet) setLedger(l *ledger.Ledger) {
	f.Ledger, f.Refs = l, refstore.New(f.Repo, l, !f.Embedded())
}

// Close disconnects from the log. The repository stays open.
func (f *Fleet) Close() {
	if f.Ledger != nil {
		f.Ledger.SaveSnapshot()
	}
	if f.Embedded() {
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
	case <-time.After(closeTimeout):
	}
}

// Commits returns the writer of commits for the base.
func (f *Fleet) Commits(p *events.Policy, runHook commits.HookRunner) commits.Writer {
	return commits.Writer{Repo: f.Repo, Policy: p, RunHook: runHook, Dir: Dir(f.Repo)}
}

// Board returns the board that a policy names.
func (f *Fleet) Board(p *events.Policy) boards.Board {
	return boards.New(boards.Options{
		Policy: p, Repo: f.Repo, Refs: f.Refs, Log: f.Log, Ledger: f.Ledger, LockDir: Dir(f.Repo),
		Forge: f.Forge, Evidence: f.ForgeEvidence, PreviewState: f.Preview,
	})
}
