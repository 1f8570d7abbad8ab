package fleet

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events/log/natsretry"
	"landfall/gitexec"
	"landfall/internal/broker"
	"landfall/internal/config"
	"landfall/lanes/atomicfile"
	"landfall/lanes/queue"
	"landfall/lanes/refstore"
)

// Embedded reports whether the log is in the embedded server, so that no other machine takes part.
func (f *Fleet) Embedded() bool { return f.NATS.URL == "" }

// ServerVersion returns the version of the NATS server that holds the log.
func (f *Fleet) ServerVersion() string { return f.conn.NATS().ConnectedServerVersion() }

// OpenQueues opens the fleet's work queues.
func (f *Fleet) OpenQueues(ctx context.Context) (*queue.Queues, error) {
	return queue.Open(ctx, f.conn.NATS(), queue.Options{
		Project: f.NATS.Project, Replicas: f.NATS.Replicas, AckWait: time.Duration(f.NATS.AckWait), RetryFor: f.Clock.Timeout(natsretry.DefaultRetryFor),
	})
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

// findLog returns the settings for connecting to the log. They are saved in a file, so that the log is
// still found when the repository's folder has been renamed, or the config is broken or on another branch.
func (f *Fleet) findLog(ctx context.Context) (config.NATS, error) {
	path := filepath.Join(Dir(f.Repo), "connection.json")
	saved, known := atomicfile.ReadJSON[config.NATS](path)
	if f.config == nil {
		if known {
			return saved, nil
		}
		return saved, f.configErr
	}
	if !known {
		// A first run that cannot work must leave no files behind.
		if _, err := refstore.New(f.Repo, nil, false).ResolveBase(ctx, &f.config.Policy); err != nil {
			return saved, err
		}
		saved.Project = ProjectName(f.Repo)
	}
	now := f.config.NATS
	now.Project = cmp.Or(now.Project, saved.Project)
	for _, file := range []*string{&now.Creds, &now.CA, &now.Cert, &now.Key} {
		*file = ConfigPath(f.Repo, *file)
	}
	if known && now == saved {
		return now, nil
	}
	return now, atomicfile.WriteJSON(path, now)
}

// ConfigPath makes absolute a path from the config, which may be under ~/ or relative to the repository. An empty path stays empty.
func ConfigPath(repo *gitexec.Repo, path string) string {
	if underHome, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), underHome)
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(repo.Root, path)
}

// ProjectName returns the name of the repository's folder, made fit to be part of a NATS subject.
func ProjectName(repo *gitexec.Repo) string {
	name := strings.Trim(strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '_' {
			return r
		}
		return '-'
	}, strings.ToLower(filepath.Base(strings.TrimSuffix(repo.CommonDir, ".git")))), "-")
	if name == "" {
		return "repository"
	}
	return name[:min(len(name), 48)]
}

// checkSameRepository refuses, on a shared server, the log of another repository whose folder has the same name.
func (f *Fleet) checkSameRepository(ctx context.Context) error {
	tip := f.Ledger.BaseCommit()
	if f.Embedded() || f.config.NATS.Project != "" || tip == "" {
		return nil
	}
	if _, err := f.Repo.Commit(ctx, tip); !errors.Is(err, gitexec.ErrNotFound) {
		return err
	}
	return errors.WithHintf(errors.Mark(errors.Newf(
		"the project %q on this server is at commit %s, which this repository does not have", f.NATS.Project, tip.Short()), config.ErrInvalid),
		"set nats.project: to a new name for another repository, or to %q for another clone of the same one", f.NATS.Project)
}
