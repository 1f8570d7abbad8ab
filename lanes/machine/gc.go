package machine

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/gofrs/flock"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/broker"
	"landfall/internal/sandbox"
	"landfall/lanes/fleet"
	"landfall/lanes/ledger"
	"landfall/lanes/refstore"
	"landfall/projections"
)

// Freed is what `landfall gc` removed, and what it left.
type Freed struct {
	Copies      int   `json:"copies"`
	CopyBytes   int64 `json:"copy_bytes"`
	CacheBytes  int64 `json:"cache_bytes"`
	StoreBytes  int64 `json:"store_copy_bytes"`
	PackedBytes int64 `json:"packed_bytes"`
	TrainRefs   int   `json:"train_refs"`
	// InUse names the workspaces that a live process is using. Their copies, and the caches, were left alone.
	InUse []string `json:"in_use"`
	// Unsaved are the copies that hold a turn which the next drive will save.
	Unsaved []string `json:"unsaved"`
	// Branches are those of landed stories.
	Branches refstore.PrunedBranches `json:"branches"`
	// Transcripts were dropped, and TranscriptBytes is their size.
	Transcripts     int   `json:"transcripts"`
	TranscriptBytes int64 `json:"transcript_bytes"`
	// LogBytes is what the log takes on this machine, with the transcripts that are left.
	LogBytes int64 `json:"log_bytes"`
}

// GCOptions say what CollectGarbage removes besides what can be made again.
type GCOptions struct {
	// Branches deletes the branches of landed stories.
	Branches bool
	// TranscriptsBefore, unless it is zero, drops the transcripts of the turns that ended before it.
	TranscriptsBefore time.Time
}

// CollectGarbage frees everything that can be made again. It leaves the events, every attempt's commits,
// every commit that a landing's evidence names, and whatever a live process is using.
func CollectGarbage(ctx context.Context, f *fleet.Fleet, options GCOptions) (Freed, error) {
	freed := Freed{InUse: []string{}, Unsaved: []string{}}
	policy, err := f.Policy()
	if err != nil {
		return freed, err
	}
	if err := freed.freeWorkspaces(f.Repo, &policy); err != nil {
		return freed, err
	}
	// This reads the whole log, which also proves that the store is sound, and so needs its spare copies no more.
	if freed.TrainRefs, err = f.Refs.PruneTrains(ctx, f.Log); err != nil {
		return freed, err
	}
	for _, spare := range broker.UnneededCopies(fleet.Dir(f.Repo)) {
		size, err := gitexec.RemoveAll(spare)
		freed.StoreBytes += size
		if err != nil {
			return freed, err
		}
	}
	if options.Branches {
		if freed.Branches, err = pruneBranches(ctx, f); err != nil {
			return freed, err
		}
	}
	if !options.TranscriptsBefore.IsZero() {
		dropped, err := dropTranscripts(ctx, f, options.TranscriptsBefore)
		freed.Transcripts, freed.TranscriptBytes = dropped.Blobs, dropped.Bytes
		if err != nil {
			return freed, err
		}
	}
	freed.LogBytes = gitexec.DiskUse(fleet.Dir(f.Repo))
	freed.PackedBytes, err = f.Repo.Pack(ctx)
	return freed, err
}

// pruneBranches deletes the branches of the stories that the log says have landed.
func pruneBranches(ctx context.Context, f *fleet.Fleet) (refstore.PrunedBranches, error) {
	recorded := map[string]events.SHA{}
	err := f.Log.Read(ctx, events.Head{}, func(e events.Event) error {
		var branch string
		var commit events.SHA
		switch d := e.Data.(type) {
		case events.Receipt:
			branch, commit = d.Branch, d.Head
		case events.Replayed:
			branch, commit = d.Branch, d.Commit
		}
		if branch != "" && ledger.Read(f.Ledger, func(s *projections.State) bool { return e.Seq <= s.Head.Seq && s.HasLanded(e.Story) }) {
			recorded[branch] = commit
		}
		return nil
	})
	if err != nil {
		return refstore.PrunedBranches{}, err
	}
	return f.Refs.PruneBranches(ctx, recorded)
}

// freeWorkspaces frees the working copies of the workspaces that are not in use. If none is in use, it also frees the caches.
func (freed *Freed) freeWorkspaces(repo *gitexec.Repo, p *events.Policy) error {
	folders, err := FoldersOf(repo, p)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(fleet.Dir(repo))
	if err != nil {
		return errors.WithStack(err)
	}
	for _, entry := range entries {
		workspace, isLock := strings.CutSuffix(entry.Name(), workspaceLockSuffix)
		if !isLock {
			continue
		}
		// The lock is held until this function returns. A machine that starts meanwhile waits for it.
		lock := flock.New(workspaceLock(repo, workspace))
		defer func() { _ = lock.Close() }()
		unused, err := lock.TryLock()
		if unused {
			err = freed.freeWorkspace(repo, filepath.Join(folders.Copies, workspace))
		} else {
			freed.InUse = append(freed.InUse, workspace)
		}
		if err != nil {
			return errors.Wrapf(err, "free the working copies of %s", workspace)
		}
	}
	if len(freed.InUse) > 0 {
		return nil
	}
	for _, caches := range []string{sandbox.CacheDir(folders.State), folders.discardedCaches()} {
		size, err := gitexec.RemoveAll(caches)
		freed.CacheBytes += size
		if err != nil {
			return err
		}
	}
	_ = os.Remove(folders.cachesFullMarker())
	return freed.freePool(repo, folders.releaseCopies())
}

func (freed *Freed) freeWorkspace(repo *gitexec.Repo, dir string) error {
	pools, _ := os.ReadDir(dir) // The user may have deleted it.
	for _, entry := range pools {
		if err := freed.freePool(repo, filepath.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (freed *Freed) freePool(repo *gitexec.Repo, dir string) error {
	if _, err := os.Stat(dir); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	pool, err := repo.OpenPool(dir, gitexec.PoolOptions{})
	if err != nil {
		return err
	}
	count, size, err := pool.DeleteIdle(hasUnsavedWork)
	freed.Copies, freed.CopyBytes = freed.Copies+count, freed.CopyBytes+size
	for _, c := range pool.All() {
		freed.Unsaved = append(freed.Unsaved, c.Dir)
	}
	return err
}
