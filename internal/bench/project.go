package main

import (
	"bytes"
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"text/template"
	"time"

	"landfall/internal/fleettest"

	"github.com/rogpeppe/go-internal/txtar"
)

// projectTemplates has one file for each language. Each template in it gives files, in the txtar format:
//
//	project                   the manifests, and the helper with which a test counts itself and uses up its time
//	module, module tests      a module of the base, and its share of the suite
//	feature, feature tests    what one story is about, and the tests that the story adds
//	part                      a part of a page (Node only)
//
//go:embed projects/*.tmpl
var projectTemplates embed.FS

const (
	modules        = 20
	testsPerModule = 20
	suiteSize      = modules * testsPerModule
	// testTime is processor time, so tests that compete for a core take longer, as real ones do.
	testTime = 50 * time.Millisecond

	flakyTest = "the price list arrives in time"
)

// A project is a generated repository with a real test suite, and the work that a scripted agent does in it.
type project struct {
	language string
	stories  int
	// flaky makes one old test fail its second run, and every fifth from there. Only Node's templates have it.
	flaky bool
	// badApples makes the stories of mistakes go wrong at their first attempt. Only Node's templates have it.
	badApples bool
}

// A module is a function that prices up to Limit items.
type module struct {
	N, Limit int
	Cases    []testCase
}

// A feature is the function that story N adds or, if the base has it Wrong, corrects.
type feature struct {
	N     int
	Wrong bool
	Cases []testCase
}

// A part takes up some of a page, whose height is 100.
type part struct {
	Name   string
	Height int
}

type testCase struct {
	In, Want int
	// Name, if set, replaces the generated name.
	Name              string
	Flaky, ChecksPage bool
}

// mistakes has, by story number, a file that the story's first attempt spoils and a later one restores. Two stories
// each break one old test. Two more, which are in the first batch, overfill the page only together.
var mistakes = map[int]struct {
	template     string
	right, wrong any
}{
	9:  {"module", module{N: 3, Limit: testsPerModule}, module{N: 3, Limit: testsPerModule - 1}},
	20: {"module", module{N: 12, Limit: testsPerModule}, module{N: 12, Limit: testsPerModule - 1}},
	4:  {"part", part{"header", 40}, part{"header", 55}},
	5:  {"part", part{"body", 40}, part{"body", 55}},
}

// agentTime is between 5 and 15 s, and is the same for a story in every run.
func agentTime(story int) time.Duration { return time.Duration(5+story*4%11) * time.Second }

// write puts the base into the site's repository, and each story's work into changes/, where the agent finds it.
func (p project) write(site fleettest.Site) {
	templates := must(template.ParseFS(projectTemplates, "projects/"+p.language+".tmpl"))
	render := func(dir, name string, data any) {
		var text bytes.Buffer
		check(templates.ExecuteTemplate(&text, name, data))
		for _, file := range txtar.Parse(text.Bytes()).Files {
			check(site.Write(filepath.Join(dir, file.Name), string(file.Data)))
		}
	}
	render("repo", "project", map[string]any{"Out": site.Out(""), "Burn": testTime, "Flaky": p.flaky})
	for n := 1; n <= modules; n++ {
		render("repo", "module", p.module(n))
		render("repo", "module tests", p.module(n))
	}
	for n := 1; n <= p.stories; n++ {
		if n%2 == 0 {
			render("repo", "feature", feature{N: n, Wrong: true})
		}
		first, later := fmt.Sprintf("changes/S-%d/first", n), fmt.Sprintf("changes/S-%d/later", n)
		f := feature{N: n, Cases: []testCase{{In: 100, Want: 105}, {In: 101, Want: 101 - n}}}
		for _, dir := range []string{first, later} {
			render(dir, "feature", f)
			render(dir, "feature tests", f)
		}
		if m, errs := mistakes[n]; errs && p.badApples {
			render("repo", m.template, m.right)
			render(first, m.template, m.wrong)
			render(later, m.template, m.right)
		}
		check(site.Write(fmt.Sprintf("changes/S-%d/seconds", n), fmt.Sprintln(agentTime(n).Seconds())))
	}
}

func (p project) module(n int) module {
	m := module{N: n, Limit: testsPerModule}
	for count := 1; count <= testsPerModule; count++ {
		m.Cases = append(m.Cases, testCase{In: count, Want: count * n})
	}
	switch c := &m.Cases[0]; {
	case p.flaky && n == 7:
		c.Name, c.Flaky = flakyTest, true
	case p.badApples && n == 17:
		c.Name, c.ChecksPage = "the header and the body fit on a page", true
	}
	return m
}

// copyChange is the agent. It is given the site's folder.
const copyChange = `change=%s/changes/$LANDFALL_STORY; attempt=later; [ "$LANDFALL_ATTEMPT" != 1 ] || attempt=first; ` +
	`sleep "$(cat "$change/seconds")" && cp -R "$change/$attempt/." . && git add -A && git commit -q --allow-empty -m "$LANDFALL_STORY"`

// newProjectSite creates a site with the project and no stories. Its config is what the binary's own `init` writes, with
// a scripted judge and a sandbox that lets the tests count themselves.
func (b *bench) newProjectSite(name, binary string, p project) fleettest.Site {
	site := fleettest.Site{Dir: must(os.MkdirTemp(b.dir, name+"-")), Binary: binary}
	check(site.Create())
	must(site.Run("git", "config", "gc.auto", "0"))
	must(site.Run("git", "rm", "-r", "--quiet", "."))
	p.write(site)
	check(site.Commit("Add the project"))
	must(site.Run("landfall", "init", "--command", fmt.Sprintf(copyChange, site.Dir)))
	check(site.Configure(scriptedJudge))
	if binary == b.binary {
		check(site.OpenSandbox())
	} else {
		// The released binary has neither sandbox.readable nor sandbox.network.
		check(site.Configure(fmt.Sprintf("sandbox.writable = [%q]", site.Out(""))))
	}
	check(site.Commit("Add Landfall"))
	return site
}
