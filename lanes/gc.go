package lanes

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/errors"
	"github.com/gofrs/flock"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/broker"
	"landfall/internal/sandbox"
)

// Freed is what a collection removed, and what it left.
type Freed struct {
	Copies      int   `json:"copies"`
	CopyBytes   int64 `json:"copy_bytes"`
	CacheBytes  int64 `json:"cache_bytes"`
	StoreBytes  int64 `json:"store_copy_bytes"`
	PackedBytes int64 `json:"packed_bytes"`
	TrainRefs   int   `json:"train_refs"`
	// InUse names the commands whose working copies, and so the caches, were left alone.
	InUse []string `json:"in_use"`
	// Unsaved are the copies that hold a turn which the next drive will save.
	Unsaved []string `json:"unsaved"`
	// LogBytes is what the log takes on this machine, with its transcripts. None of it is ever removed.
	LogBytes int64 `json:"log_bytes"`
}

// Collect frees all that can be made again. It leaves the log, the attempts' branches, every
// commit that a landing's evidence names, and whatever a live process is using.
func (f *Fleet) Collect(ctx context.Context) (Freed, error) {
	freed := Freed{InUse: []string{}, Unsaved: []string{}}
	policy, err := f.Policy()
	if err != nil {
		return freed, err
	}
	if err := f.freeShops(&policy, &freed); err != nil {
		return freed, err
	}
	// This reads the whole log, which proves that the store needs its copies no more.
	if freed.TrainRefs, err = f.dropTrainRefs(ctx); err != nil {
		return freed, err
	}
	for _, spare := range broker.UnneededCopies(Dir(f.Repo)) {
		size, err := gitexec.RemoveAll(spare)
		if freed.StoreBytes += size; err != nil {
			return freed, err
		}
	}
	freed.LogBytes = gitexec.DiskUse(Dir(f.Repo))
	freed.PackedBytes, err = f.Repo.Pack(ctx)
	return freed, err
}

// freeShops frees the working copies of the shops in which nobody works and, if that is all of them, the caches.
func (f *Fleet) freeShops(p *events.Policy, freed *Freed) error {
	state, copies, err := f.Folders(p)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(Dir(f.Repo))
	if err != nil {
		return errors.WithStack(err)
	}
	for _, entry := range entries {
		shop, isLock := strings.CutSuffix(entry.Name(), shopLockSuffix)
		if !isLock {
			continue
		}
		// Whoever starts in the shop meanwhile waits for this lock.
		lock := flock.New(f.shopLock(shop))
		defer func() { _ = lock.Close() }()
		free, err := lock.TryLock()
		if free {
			err = f.freeShop(filepath.Join(copies, shop), freed)
		} else {
			freed.InUse = append(freed.InUse, shop)
		}
		if err != nil {
			return errors.Wrapf(err, "free the working copies of %s", shop)
		}
	}
	if len(freed.InUse) > 0 {
		return nil
	}
	for _, caches := range []string{sandbox.CacheDir(state), discardedCaches(state)} {
		size, err := gitexec.RemoveAll(caches)
		if freed.CacheBytes += size; err != nil {
			return err
		}
	}
	_ = os.Remove(cachesFullMark(state))
	return f.freePool(filepath.Join(copies, "release"), freed)
}

func (f *Fleet) freeShop(shop string, freed *Freed) error {
	pools, _ := os.ReadDir(shop) // it may have been deleted
	for _, entry := range pools {
		if err := f.freePool(filepath.Join(shop, entry.Name()), freed); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fleet) freePool(dir string, freed *Freed) error {
	if _, err := os.Stat(dir); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	pool, err := f.Repo.OpenPool(dir, gitexec.PoolOptions{})
	if err != nil {
		return err
	}
	count, size, err := pool.DeleteIdle(holdsWork)
	freed.Copies, freed.CopyBytes = freed.Copies+count, freed.CopyBytes+size
	for _, c := range pool.All() {
		freed.Unsaved = append(freed.Unsaved, c.Dir)
	}
	return err
}

// dropTrainRefs deletes the refs of trains that a later landing's ref holds too. So no commit
// that an event names is let go, even if the base is rewound afterwards.
func (f *Fleet) dropTrainRefs(ctx context.Context) (int, error) {
	var landed events.SHA
	var intent events.SwapIntent
	err := f.Log.Read(ctx, events.Head{}, func(e events.Event) error {
		switch d := e.Data.(type) {
		case events.SwapIntent:
			intent = d
		case events.Swapped:
			landed = intent.To.Commit
		}
		return nil
	})
	if err != nil || landed == "" {
		return 0, err
	}
	held, err := f.Repo.RefsWithin(ctx, "refs/landfall/trains/", landed)
	spare := map[gitexec.Ref]events.SHA{}
	for ref, commit := range held {
		if commit != landed {
			spare[ref] = ""
		}
	}
	if err != nil || len(spare) == 0 || len(spare) == len(held) {
		return 0, err
	}
	return len(spare), f.Repo.SetRefs(ctx, spare)
}
