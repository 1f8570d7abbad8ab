package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"landfall/internal/fleettest"
)

func (b *bench) command(site fleettest.Site, line string) times {
	return b.repeat(func() time.Duration { return timed(site, line) })
}

func timed(site fleettest.Site, line string) time.Duration {
	began := time.Now()
	must(site.Run("landfall", strings.Fields(line)...))
	return time.Since(began)
}

// commands times what people type, in a small repository and among 15,000 files. Each has 28 landed stories.
func (b *bench) commands() {
	large := overheadWork
	large.prepare = addLargeTree
	few, many := b.typeCommands(overheadWork), b.typeCommands(large)
	for i, c := range few {
		b.row("`"+c.line+"`", "", true, "%s, or %s with a daemon; among 15,000 files %s and %s",
			brief(c.down), brief(c.up), brief(many[i].down), brief(many[i].up))
	}
}

// A typed command has its median time with no daemon, and with one.
type typed struct {
	line     string
	down, up time.Duration
}

func (b *bench) typeCommands(w work) []typed {
	site := w.deliver(b.lay(w)).site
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
			return timed(site, fmt.Sprint("approve A-", approved))
		case "init":
			config := filepath.Join(site.Repo(), "landfall.toml")
			check(os.Rename(config, site.Out("landfall.toml")))
			defer func() { check(os.Rename(site.Out("landfall.toml"), config)) }()
			return timed(site, "init --command true")
		default:
			return timed(site, line)
		}
	}
	var all []typed
	median := func(line string) time.Duration { return b.repeat(func() time.Duration { return once(line) }).median() }
	for _, line := range []string{"--help", "status", "story show S-7", "events", "audit S-7", "report", "doctor", "init", "approve"} {
		all = append(all, typed{line: line, down: median(line)})
	}
	awaitRest(startDaemon(site))
	for i := range all {
		all[i].up = median(all[i].line)
	}
	must(site.Run("landfall", "daemon", "stop"))
	return all
}
