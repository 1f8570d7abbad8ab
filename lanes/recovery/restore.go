package recovery

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"landfall/events"
	"landfall/events/log"
	"landfall/gitexec"
	"landfall/internal/broker"
	"landfall/internal/clock"
	"landfall/internal/config"
	"landfall/lanes/authoring"
	"landfall/lanes/fleet"
	"landfall/lanes/ledger"
	"landfall/lanes/trailer"
	"landfall/lanes/wholefile"
	"landfall/projections"
	"landfall/projections/wording"
)

// Restored says what a restore did.
type Restored struct {
	// Head is the last event that was brought back.
	Head events.Head `json:"head"`
	// Gap is set if events were lost, or may have been.
	Gap *events.Gap `json:"gap,omitempty"`
	// Kept is where the embedded store that was replaced has been set aside.
	Kept      string          `json:"kept,omitempty"`
	LostBlobs []events.Digest `json:"lost_blobs,omitempty"`
	// Paused are the stories that landed within the gap and that the board still calls ready.
	Paused []events.StoryID `json:"paused,omitempty"`
	// Created are the plans whose stories were created within the gap.
	Created []events.PlanID `json:"created,omitempty"`
}

// Restore puts a backup in the place of the repository's log. What was there is kept.
func Restore(ctx context.Context, repo *gitexec.Repo, c clock.Clock, path string) (Restored, error) {
	backup, err := os.Open(path)
	if err != nil {
		return Restored{}, errors.WithHint(err, "give a file that `landfall backup` wrote")
	}
	defer func() { _ = backup.Close() }()
	found, err := log.CheckBackup(backup)
	if err != nil {
		return Restored{}, err
	}
	if len(found.Bases) > 0 && !slices.ContainsFunc(found.Bases, func(base events.SHA) bool {
		_, err := repo.Commit(ctx, base)
		return err == nil
	}) {
		return Restored{}, errors.WithHint(errors.Newf("%s is a backup of another repository: this one has none of its commits", path),
			"restore it in a clone of that repository, after `git fetch`")
	}
	return mend(ctx, repo, c, func(*fleet.Fleet, *Restored) (fleet.RestoreIntent, error) {
		path, err := filepath.Abs(path)
		return fleet.RestoreIntent{Backup: path}, errors.WithStack(err)
	})
}

// Salvage replaces a damaged log with the events that come before the damage.
func Salvage(ctx context.Context, repo *gitexec.Repo, c clock.Clock) (Restored, error) {
	return mend(ctx, repo, c, func(f *fleet.Fleet, done *Restored) (m fleet.RestoreIntent, err error) {
		if _, unfinished := wholefile.ReadJSON[fleet.RestoreIntent](fleet.RestoreIntentPath(repo)); unfinished {
			return m, f.CheckComplete(events.Head{})
		}
		m.Backup = filepath.Join(fleet.Dir(repo), "salvaged-"+time.Now().UTC().Format("20060102T150405.000Z")+".tar.gz")
		err = wholefile.Stream(m.Backup, func(w io.Writer) error {
			found, err := f.Log.Salvage(ctx, w)
			if done.LostBlobs = found.LostBlobs; err != nil {
				return err
			}
			if found.Damage != nil {
				m.Lost = found.Damage.Lost
			} else if len(found.LostBlobs) == 0 && checkStart(ctx, f) == nil {
				return errors.WithHint(errors.New("the log is not damaged"), "check it against git with `landfall audit --verify`")
			}
			return nil
		})
		return m, err
	})
}

// checkStart makes the checks that a log which reads to its end must also pass.
func checkStart(ctx context.Context, f *fleet.Fleet) error {
	if err := f.Fold(ctx); err != nil {
		return err
	}
	if err := f.CheckComplete(f.Ledger.Head()); err != nil || f.Ledger.Head().Seq == 0 {
		return err
	}
	policy, err := f.Policy()
	if err == nil {
		err = f.CheckAgainstBase(ctx, &policy)
	}
	if log.AsDamage(err) == nil {
		return nil
	}
	return err
}

// mend replaces the log with the backup that choose names, having seen the log as it is.
func mend(ctx context.Context, repo *gitexec.Repo, c clock.Clock, choose func(*fleet.Fleet, *Restored) (fleet.RestoreIntent, error)) (done Restored, err error) {
	f, err := fleet.Connect(ctx, repo, c)
	if err != nil {
		return done, err
	}
	defer func() { f.Close() }()
	// Other commands fall back on where the log was last. A restore may be meant to move it.
	if _, err := f.Config(); err != nil && !errors.Is(err, config.ErrMissing) {
		return done, err
	}
	lock, err := fleet.TakeDriveLock(ctx, repo)
	if err != nil {
		return done, err
	}
	defer lock.Release()
	m, err := choose(f, &done)
	if err != nil {
		return done, err
	}
	// A witness that cannot be read is one more thing that was lost.
	witnessed, _ := f.Log.RecordedHead()
	earlier, again := wholefile.ReadJSON[fleet.RestoreIntent](fleet.RestoreIntentPath(repo))
	if again {
		witnessed = earlier.Lost
	}
	if witnessed.Seq >= m.Lost.Seq {
		m.Lost = witnessed
	}
	if err := wholefile.WriteJSON(fleet.RestoreIntentPath(repo), m); err != nil {
		return done, err
	}
	untouched := func(err error) (Restored, error) {
		if !again {
			_ = os.Remove(fleet.RestoreIntentPath(repo))
		}
		return done, err
	}
	if f.Embedded() {
		f.Close()
		if done.Kept, err = broker.MoveStoreAside(fleet.Dir(repo)); err != nil {
			return untouched(err)
		}
		fresh, err := fleet.Connect(ctx, repo, c)
		if err != nil {
			return done, err
		}
		f = fresh
	}
	if err := load(ctx, f, m, &done); errors.Is(err, log.ErrNotEmpty) {
		return untouched(errors.WithHintf(err,
			"a log on an outside server is never overwritten: set nats.project to a new name, and run `landfall restore %s`", wording.ShellQuote(m.Backup)))
	} else if err != nil {
		return done, err
	}
	return done, errors.WithStack(os.Remove(fleet.RestoreIntentPath(repo)))
}

// load fills the empty log, and records what is missing from it.
func load(ctx context.Context, f *fleet.Fleet, m fleet.RestoreIntent, done *Restored) error {
	backup, err := os.Open(m.Backup)
	if err != nil {
		return errors.WithStack(err)
	}
	defer func() { _ = backup.Close() }()
	if done.Head, err = f.Log.Restore(ctx, backup); err != nil {
		return err
	}
	if err := f.Fold(ctx); err != nil {
		return err
	}
	if done.Head.Seq > 0 && done.Head == m.Lost {
		// The witness may be as old as the backup, as when the whole folder was copied back.
		if policy, err := f.Policy(); err == nil && f.CheckAgainstBase(ctx, &policy) == nil {
			return nil
		}
	}
	if err := f.BeginLog(ctx); err != nil {
		return err
	}
	done.Gap = &events.Gap{Log: nextLogID(f.Ledger.LogID()), Lost: m.Lost, Reason: lossOf(done.Head, m.Lost), Kept: done.Kept}
	if _, err := f.AppendAsUser(ctx, events.New(*done.Gap)); err != nil {
		return err
	}
	if done.Paused, err = pauseLanded(ctx, f); err != nil {
		return err
	}
	done.Created, err = authoring.RecordCreatedStories(ctx, f)
	return err
}

func lossOf(head, lost events.Head) string {
	if lost.Seq > head.Seq {
		return fmt.Sprintf("events %d to %d were lost", head.Seq+1, lost.Seq)
	}
	return fmt.Sprintf("whatever followed event %d was lost", head.Seq)
}

// nextLogID returns an id whose start, which goes into the names of branches, is not the present one's.
func nextLogID(old string) string {
	for {
		if id := uuid.NewString(); len(old) < 2 || id[:2] != old[:2] {
			return id
		}
	}
}

// pauseLanded holds the stories that the base shows to have landed since the log
// last saw it. Most are done on the board and need nothing; the rest would be delivered twice.
func pauseLanded(ctx context.Context, f *fleet.Fleet) (paused []events.StoryID, err error) {
	since := f.Ledger.BaseCommit()
	if err := f.Refresh(ctx); err != nil {
		return nil, err
	}
	newer, err := f.Repo.CommitsSince(ctx, since, f.Ledger.BaseCommit())
	if err != nil {
		return nil, err
	}
	newer.FirstParent, newer.Grep = true, trailer.KeyStory+": "
	landings, err := f.Repo.Log(ctx, newer)
	if err != nil {
		return nil, err
	}
	for _, landing := range landings {
		for _, id := range landing.Trailers(trailer.KeyStory) {
			story := events.StoryID(id)
			ready := ledger.Read(f.Ledger, func(s *projections.State) bool {
				st := s.Story(story)
				return st != nil && st.Card().Status == events.StatusReady
			})
			if !ready {
				continue
			}
			if _, err := f.AppendAsUser(ctx, events.About(story, events.Paused{})); err == nil {
				paused = append(paused, story)
			} else if ledger.IgnoreRefusal(err) != nil {
				return nil, err
			}
		}
	}
	slices.Sort(paused)
	return paused, nil
}
