// Package lanes is the shell around the pure core. It keeps the state up with
// the log, reconciles the world with what the core decides, and does the jobs
// of the four lanes. A job does I/O and returns events.
package lanes

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"landfall/events"
	"landfall/events/log"
	"landfall/gitexec"
	"landfall/internal/broker"
	"landfall/internal/config"
	"landfall/lanes/ledger"
	"landfall/lanes/queue"
	"landfall/lanes/wholefile"
	"landfall/projections"
)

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
	observer  observer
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
		Project: f.nats.Project, Replicas: f.nats.Replicas, Witness: broker.Witness(Dir(repo)),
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
	f.conn.Close()
}

// A Subscription is what an outside consumer needs to read the events.
type Subscription struct {
	broker.Access
	Stream   string `json:"stream"`
	Subjects string `json:"subjects"`
}

// Subscription shares the log with subscribers, and says how they reach it.
func (f *Fleet) Subscription(ctx context.Context) (sub Subscription, err error) {
	if sub.Access, err = f.conn.Subscriber(ctx); err == nil {
		sub.Stream, sub.Subjects, err = f.Log.Share(ctx)
	}
	return sub, err
}

func (f *Fleet) openQueues(ctx context.Context) (*queue.Queues, error) {
	return queue.Open(ctx, f.conn.NATS(), queue.Options{
		Project: f.nats.Project, Replicas: f.nats.Replicas, AckWait: time.Duration(f.nats.AckWait),
	})
}

// connection says where the log is. The answer is remembered, so that the log
// is found when the folder has been renamed, or the config is broken or on another branch.
func (f *Fleet) connection(ctx context.Context) (config.NATS, error) {
	path := filepath.Join(Dir(f.Repo), "connection.json")
	last, known := wholefile.ReadJSON[config.NATS](path)
	if f.config == nil {
		if known {
			return last, nil
		}
		return last, f.configErr
	}
	if !known {
		// A first run that cannot work must leave nothing behind.
		if _, err := f.resolveBase(ctx, &f.config.Policy); err != nil {
			return last, err
		}
		last.Project = projectName(f.Repo.CommonDir)
	}
	now := f.config.NATS
	if now.Project == "" {
		now.Project = last.Project
	}
	for _, file := range []*string{&now.Creds, &now.CA, &now.Cert, &now.Key} {
		*file = f.absolute(*file)
	}
	if known && now == last {
		return now, nil
	}
	return now, wholefile.WriteJSON(path, now)
}

// absolute resolves a path in the config, which may be under ~/ or relative to the repository. An unset one stays so.
func (f *Fleet) absolute(path string) string {
	if underHome, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), underHome)
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(f.Repo.Root, path)
}

// projectName makes a subject token of the repository's name.
func projectName(commonDir string) string {
	name := strings.Trim(strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '_' {
			return r
		}
		return '-'
	}, strings.ToLower(filepath.Base(strings.TrimSuffix(commonDir, ".git")))), "-")
	if name == "" {
		return "repository"
	}
	return name[:min(len(name), 48)]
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
	if err := f.open(ctx); err != nil {
		return nil, err
	}
	if last := ledger.Read(f.Ledger, func(s *projections.State) events.Policy { return s.Policy }); last.Base != "" {
		if changes = config.Diff(last, f.config.Policy); len(changes) == 0 {
			return nil, nil
		}
	}
	return changes, f.Append(ctx, events.New(events.Configured{Policy: f.config.Policy}))
}

// open begins the log, if it is empty.
func (f *Fleet) open(ctx context.Context) error {
	if f.Head().Seq > 0 {
		return nil
	}
	err := ledger.IgnoreRefusal(f.Append(ctx, events.New(events.Opened{Format: events.Format, Log: uuid.NewString()})))
	if err == nil {
		f.mark()
	}
	return err
}

// checkOurs keeps a repository from the log of another, on a shared server, whose folder has the same name.
func (f *Fleet) checkOurs(ctx context.Context) error {
	tip := f.BaseCommit()
	if f.nats.URL == "" || f.config.NATS.Project != "" || tip == "" {
		return nil
	}
	if _, err := f.Repo.Commit(ctx, gitexec.SHA(tip)); !errors.Is(err, gitexec.ErrNotFound) {
		return err
	}
	return errors.WithHintf(errors.Mark(errors.Newf(
		"the project %q on this server is at commit %s, which this repository does not have", f.nats.Project, tip.Short()), config.ErrInvalid),
		"set nats.project: to a new name for another repository, or to %q for another clone of the same one", f.nats.Project)
}

// Refresh brings the log up to date with the base and the board, so that a
// person's decision is checked against what they have just committed.
func (f *Fleet) Refresh(ctx context.Context) error {
	if !ledger.Read(f.Ledger, func(s *projections.State) bool { return s.Policy.Base != "" }) {
		if _, err := f.configure(ctx); err != nil {
			return err
		}
	}
	_, err := f.observe(ctx)
	return err
}

// Decide appends a person's decision, in their name.
func (f *Fleet) Decide(ctx context.Context, e events.Event) (events.Event, error) {
	// Confinement is what keeps agents from the log. This also stops one that runs without it.
	if os.Getenv("LANDFALL_SLOT") != "" {
		return e, errors.WithHint(errors.New("an agent or a gate may not decide for a person"), "run this command in your own shell")
	}
	e.Actor = events.Actor(f.Repo.User(ctx))
	return f.AppendReturning(ctx, e)
}
