package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"landfall/internal/fleettest"
)

func (b *bench) repeatCommand(site fleettest.Site, line string) durations {
	return b.repeat(func() time.Duration { return timeCommand(site, line) })
}

func timeCommand(site fleettest.Site, line string) time.Duration {
	began := time.Now()
	must(site.Run("landfall", strings.Fields(line)...))
	return time.Since(began)
}

// commands times the everyday commands, in a small repository and in one of 15,000 files. Each has 28 landed stories.
func (b *bench) commands() {
	large := overheadLoad
	large.prepare = addLargeTree
	few, many := b.timeCommands(overheadLoad), b.timeCommands(large)
	for i, c := range few {
		b.row("`"+c.line+"`", "", true, "%s, or %s with a daemon; among 15,000 files %s and %s",
			formatDuration(c.withoutDaemon), formatDuration(c.withDaemon), formatDuration(many[i].withoutDaemon), formatDuration(many[i].withDaemon))
	}
}

// commandTimes holds a command's median time without a daemon and with one.
type commandTimes struct {
	line                      string
	withoutDaemon, withDaemon time.Duration
}

func (b *bench) timeCommands(w workload) []commandTimes {
	site := w.deliver(b.newSite(w)).site
	check(site.Write("repo/Makefile", "test:\n\ttrue\n"))
	check(site.Configure("merge.require_human_approval = true"))
	for n := range 2 * b.runs {
		check(site.Story(fmt.Sprint("A-", n+1)))
	}
	check(site.Commit("Add stories that wait for approval"))
	_, _ = site.Run("landfall", "drive") // It exits with 3, since they wait.

	approved := 0
	once := func(line string) time.Duration {
		switch line {
		case "approve":
			approved++
			return timeCommand(site, fmt.Sprint("approve A-", approved))
		case "init":
			config := filepath.Join(site.Repo(), "landfall.toml")
			check(os.Rename(config, site.Out("landfall.toml")))
			defer func() { check(os.Rename(site.Out("landfall.toml"), config)) }()
			return timeCommand(site, "init --command true")
		default:
			return timeCommand(site, line)
		}
	}
	var all []commandTimes
	median := func(line string) time.Duration { return b.repeat(func() time.Duration { return once(line) }).median() }
	for _, line := range []string{"--help", "status", "story show S-7", "events", "audit S-7", "report", "doctor", "init", "approve"} {
		all = append(all, commandTimes{line: line, withoutDaemon: median(line)})
	}
	awaitIdle(startDaemon(site))
	for i := range all {
		all[i].withDaemon = median(all[i].line)
	}
	must(site.Run("landfall", "daemon", "stop"))
	return all
}
