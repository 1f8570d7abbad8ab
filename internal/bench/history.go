package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"landfall/events"
	"landfall/events/log"
	"landfall/gitexec"
	"landfall/internal/board"
	"landfall/internal/broker"
	"landfall/internal/config"
	"landfall/internal/fleettest"
	"landfall/internal/fleettest/longlog"
)

// newSiteWithHistory makes a site with a board of done stories, and a generated log of their delivery.
func (b *bench) newSiteWithHistory(stories, length int) fleettest.Site {
	ctx := context.Background()
	site := b.newSite(workload{
		config: []string{"nats.project = 'history'"},
		prepare: func(site fleettest.Site) {
			for n := range stories {
				check(site.Story(fmt.Sprint("S-", n+1), "status: done"))
			}
		},
	})
	must(site.Run("git", "gc", "--quiet"))
	policy := must(config.Load(site.Repo())).Policy
	repo := must(gitexec.Open(ctx, site.Repo()))
	defer repo.Close()
	commit := must(repo.Resolve(ctx, "HEAD"))
	dir, suffixes := board.Files(policy.Board)
	tree := must(repo.TreeWithout(ctx, commit, gitexec.Scope{Dir: dir, Suffixes: suffixes}))

	store := filepath.Join(repo.CommonDir, "landfall")
	conn := must(broker.Connect(ctx, broker.Options{Dir: store}))
	defer conn.Close()
	must(longlog.Load(ctx, must(log.Open(ctx, conn.NATS(), log.Options{Project: "history", HeadFile: broker.HeadFile(store)})),
		longlog.Generate(longlog.Options{
			Stories: stories, Events: length, Start: time.Now().Add(-23 * time.Hour), End: time.Now(), Policy: policy,
			Base: events.Tip{Commit: commit, Tree: tree},
		})))
	return site
}

// replay times a command that finds no snapshot, and so folds the whole log and checks its chain.
func (b *bench) replay(site fleettest.Site) durations {
	return b.repeat(func() time.Duration {
		_ = os.Remove(filepath.Join(site.Repo(), ".git", "landfall", "snapshot"))
		return timeCommand(site, "status")
	})
}

func (b *bench) longHistory() {
	const stories, length = 10_000, 1_000_000
	tenth := b.replay(b.newSiteWithHistory(stories/10, length/10))
	site := b.newSiteWithHistory(stories, length)
	all := b.replay(site)
	rate, growth := length/all.median().Seconds(), ratio(all.median(), tenth.median())
	b.row("W8 full replay", "100,000 a second", rate >= 100_000, "%s: %.0f events a second", all, rate)
	b.row("Ten times the events", "12×", growth <= 12, "%.1f× of %s", growth, formatDuration(tenth.median()))

	ask := func(when string, target time.Duration) {
		for _, line := range []string{"status", "audit S-5002"} {
			all := b.repeatCommand(site, line)
			b.row(fmt.Sprintf("W8 `%s`, %s", line, when), formatDuration(target), all.median() < target, "%s", all)
		}
	}
	ask("no daemon", time.Second)
	// A daemon begins by checking the whole chain.
	awaitIdle(startDaemon(site))
	ask("with a daemon", 200*time.Millisecond)
	for _, line := range []string{"report", "status --json", "story show S-5002", "events --story S-5002"} {
		all := b.repeatCommand(site, line)
		b.row(fmt.Sprintf("W8 `%s`, with a daemon", line), formatDuration(time.Second), all.median() < time.Second, "%s", all)
	}
	must(site.Run("landfall", "daemon", "stop"))
}
