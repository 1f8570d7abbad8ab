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
	"landfall/lanes/atomicfile"
	"landfall/lanes/authoring"
	"landfall/lanes/fleet"
	"landfall/lanes/ledger"
	"landfall/lanes/trailer"
	"landfall/projections"
	"landfall/projections/wording"
)

// Restored says what a restore did.
type Restored struct {
	// Head is the last event that was restored.
	Head events.Head `json:"head"`
	// Gap is set if events were lost, or may have been.
	Gap *events.Gap `json:"gap,omitempty"`
	// Kept is where the embedded store that was replaced has been set aside.
	Kept      string          `json:"kept,omitempty"`
	LostBlobs []events.Digest `json:"lost_blobs,omitempty"`
	// TranscriptsDropped is set if `landfall gc` had dropped transcripts before the backup was made.
	TranscriptsDropped bool `json:"transcripts_dropped,omitempty"`
	// Paused are the stories that landed within the gap and that the board still calls ready.
	Paused []events.StoryID `json:"paused,omitempty"`
	// Created are the plans whose stories were created within the gap.
	Created []events.PlanID `json:"created,omitempty"`
}

// Restore replaces the repository's log with a backup. An embedded store is moved aside, and a log on an outside server is never overwritten.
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
	return replaceLog(ctx, repo, c, func(*fleet.Fleet, *Restored) (fleet.RestoreIntent, error) {
		path, err := filepath.Abs(path)
		return fleet.RestoreIntent{Backup: path}, errors.WithStack(err)
	})
}

// Salvage replaces a damaged log with the events that come before the damage.
func Salvage(ctx context.Context, repo *gitexec.Repo, c clock.Clock) (Restored, error) {
	return replaceLog(ctx, repo, c, func(f *fleet.Fleet, result *Restored) (intent fleet.RestoreIntent, err error) {
		if _, unfinished := atomicfile.ReadJSON[fleet.RestoreIntent](fleet.RestoreIntentPath(repo)); unfinished {
			return intent, f.CheckComplete(events.Head{})
		}
		intent.Backup = filepath.Join(fleet.Dir(repo), "salvaged-"+time.Now().UTC().Format("20060102T150405.000Z")+".tar.gz")
		err = atomicfile.Stream(intent.Backup, func(w io.Writer) error {
			found, err := f.Log.Salvage(ctx, w)
			result.LostBlobs = found.LostBlobs
			if err != nil {
				return err
			}
			if found.Damage != nil {
				intent.Lost = found.Damage.Lost
			} else if len(found.LostBlobs) == 0 && checkUsable(ctx, f) == nil {
				return errors.WithHint(errors.New("the log is not damaged"), "check it against git with `landfall audit --verify`")
			}
			return nil
		})
		return intent, err
	})
}

// checkUsable returns the damage that a log can have although its hash chain is intact: it was deleted, or lacks a head that the base names.
func checkUsable(ctx context.Context, f *fleet.Fleet) error {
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

// replaceLog replaces the log with a backup. It calls prepare, with the old log and under the drive lock, to name or write that backup.
// The RestoreIntent is on disk from before the first change until after the last, so an interrupted restore can be run again.
func replaceLog(ctx context.Context, repo *gitexec.Repo, c clock.Clock, prepare func(*fleet.Fleet, *Restored) (fleet.RestoreIntent, error)) (result Restored, err error) {
	f, err := fleet.Connect(ctx, repo, c)
	if err != nil {
		return result, err
	}
	defer func() { f.Close() }()
	// With an invalid config, other commands use the saved connection. A restore must not, since the config may name a new place for the log.
	if _, err := f.Config(); err != nil && !errors.Is(err, config.ErrMissing) {
		return result, err
	}
	lock, err := fleet.TakeDriveLock(ctx, repo)
	if err != nil {
		return result, err
	}
	defer lock.Release()
	intent, err := prepare(f, &result)
	if err != nil {
		return result, err
	}
	// If the head file cannot be read, it is only unknown how many events were lost.
	recorded, _ := f.Log.RecordedHead()
	earlier, resuming := atomicfile.ReadJSON[fleet.RestoreIntent](fleet.RestoreIntentPath(repo))
	if resuming {
		recorded = earlier.Lost
	}
	if recorded.Seq >= intent.Lost.Seq {
		intent.Lost = recorded
	}
	if err := atomicfile.WriteJSON(fleet.RestoreIntentPath(repo), intent); err != nil {
		return result, err
	}
	// abandon is for a failure that has left the old log as it was.
	abandon := func(err error) (Restored, error) {
		if !resuming {
			_ = os.Remove(fleet.RestoreIntentPath(repo))
		}
		return result, err
	}
	if f.Embedded() {
		f.Close()
		result.Kept, err = broker.MoveStoreAside(fleet.Dir(repo))
		if err != nil {
			return abandon(err)
		}
		fresh, err := fleet.Connect(ctx, repo, c)
		if err != nil {
			return result, err
		}
		f = fresh
	}
	if err := fillLog(ctx, f, intent, &result); errors.Is(err, log.ErrNotEmpty) {
		return abandon(errors.WithHintf(err,
			"a log on an outside server is never overwritten: set nats.project to a new name, and run `landfall restore %s`", wording.ShellQuote(intent.Backup)))
	} else if err != nil {
		return result, err
	}
	return result, errors.WithStack(os.Remove(fleet.RestoreIntentPath(repo)))
}

// fillLog fills the empty log from the backup. Unless it is certain that no event was lost, it appends a Gap.
func fillLog(ctx context.Context, f *fleet.Fleet, intent fleet.RestoreIntent, result *Restored) error {
	backup, err := os.Open(intent.Backup)
	if err != nil {
		return errors.WithStack(err)
	}
	defer func() { _ = backup.Close() }()
	if result.Head, err = f.Log.Restore(ctx, backup); err != nil {
		return err
	}
	if err := f.Fold(ctx); err != nil {
		return err
	}
	result.TranscriptsDropped = ledger.Read(f.Ledger, func(s *projections.State) bool { return len(s.TranscriptDrops) > 0 })
	if result.Head.Seq > 0 && result.Head == intent.Lost {
		// The head file may be as old as the backup, as when the whole folder was copied back, so the base must agree too.
		if policy, err := f.Policy(); err == nil && f.CheckAgainstBase(ctx, &policy) == nil {
			return nil
		}
	}
	if err := f.BeginLog(ctx); err != nil {
		return err
	}
	result.Gap = &events.Gap{Log: nextLogID(f.Ledger.LogID()), Lost: intent.Lost, Reason: describeLoss(result.Head, intent.Lost), Kept: result.Kept}
	if _, err := f.AppendAsUser(ctx, events.New(*result.Gap)); err != nil {
		return err
	}
	if result.Paused, err = pauseLanded(ctx, f); err != nil {
		return err
	}
	result.Created, err = authoring.RecordCreatedStories(ctx, f)
	return err
}

func describeLoss(head, lost events.Head) string {
	if lost.Seq > head.Seq {
		return fmt.Sprintf("events %d to %d were lost", head.Seq+1, lost.Seq)
	}
	return fmt.Sprintf("whatever followed event %d was lost", head.Seq)
}

// nextLogID returns an id whose first characters differ from the old one's, since they are part of the names of branches.
func nextLogID(old string) string {
	for {
		if id := uuid.NewString(); len(old) < 2 || id[:2] != old[:2] {
			return id
		}
	}
}

// pauseLanded pauses the stories that have landed since the log last saw the base, but that the board
// still calls ready. They would otherwise be delivered twice. Most such stories are done on the board.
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
