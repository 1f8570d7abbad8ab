package runner

import (
	"cmp"
	"encoding/xml"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/cockroachdb/errors"
	"golang.org/x/text/encoding/ianaindex"

	"landfall/events"
)

// maxXMLDepth bounds how deeply elements can nest.
const maxXMLDepth = 100

// junitAdapter reads the JUnit XML files that match Options.Report. It has no hook, so it cannot narrow a run; it only
// leaves out the results of files that are not selected.
type junitAdapter struct{}

func (junitAdapter) runner() events.Runner { return events.RunnerJUnit }

func (junitAdapter) install(h *Hooks) error {
	return eachReport(h, func(root *os.Root, name string) error {
		return errors.Wrap(root.Remove(name), "delete an old report")
	})
}

func (junitAdapter) read(h *Hooks, c *collector) {
	sources, files := &sourceIndex{dir: h.dir}, 0
	err := eachReport(h, func(root *os.Root, name string) error {
		if files++; files > c.limits.files {
			return errors.Newf("there are more than %d reports", c.limits.files)
		}
		c.readFile(events.RunnerJUnit, root, name, func(r io.Reader) error {
			return errors.Wrap(parseJUnit(r, func(test junitTest) error {
				return c.addIfSelected(events.RunnerJUnit, h.junitResult(test, sources, path.Dir(name)))
			}), name)
		})
		return nil
	})
	if err != nil {
		c.problem(events.RunnerJUnit, err.Error())
	}
}

// eachReport visits what matches Options.Report in the working copy, apart from folders.
func eachReport(h *Hooks, visit func(root *os.Root, name string) error) error {
	if h.report == "" {
		return nil
	}
	pattern := path.Clean(h.report)
	if !doublestar.ValidatePattern(pattern) || !filepath.IsLocal(pattern) {
		return errors.Newf("%q is not a glob of files in the repository", h.report)
	}
	root, err := os.OpenRoot(h.dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	names, err := doublestar.Glob(folderFS{root}, pattern, doublestar.WithFilesOnly(), doublestar.WithNoFollow())
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := visit(root, name); err != nil {
			return err
		}
	}
	return nil
}

// junitResult finds a test's file. Of several that fit, it takes the one nearest to the report's folder.
func (h *Hooks) junitResult(test junitTest, sources *sourceIndex, folder string) events.TestResult {
	file := ""
	if path.IsAbs(test.file) {
		file, _ = h.relative(test.file)
	} else if test.file != "" {
		file = sources.findFile(test.file, folder)
	}
	class := cmp.Or(test.class, test.suite)
	if test.outcome == events.TestNotLoaded {
		class = cmp.Or(test.class, test.name)
	}
	if file == "" {
		file = sources.findFile(class, folder)
	}
	if file == "" {
		file, _ = sources.findClass(class, folder, "")
	}
	return events.TestResult{Test: events.Test{Suite: cmp.Or(class, file), File: file, Name: test.name}, Outcome: test.outcome, Output: test.output}
}

// addIfSelected keeps a result, unless it belongs to a file that is not selected.
func (c *collector) addIfSelected(runner events.Runner, result events.TestResult) error {
	if result.File != "" && !c.hooks.selected.includes(filepath.Join(c.hooks.dir, result.File)) {
		return nil
	}
	return c.add(runner, result)
}

// A junitTest is one testcase element.
type junitTest struct {
	suite, class, name, file, output string
	outcome                          events.TestOutcome
}

// A junitSuite is an open testsuite element.
type junitSuite struct {
	name, file string
	// stated is how many failures and errors it says that it has, and failed is how many were found.
	stated, failed int
}

// A junitParser holds the open elements.
type junitParser struct {
	visit  func(junitTest) error
	depth  int
	suites []junitSuite
	test   *junitTest
	output clip
}

// parseJUnit visits each test of a document, without holding the document in memory.
func parseJUnit(r io.Reader, visit func(junitTest) error) error {
	decoder := xml.NewDecoder(withoutControls{r})
	decoder.CharsetReader = func(label string, input io.Reader) (io.Reader, error) {
		encoding, err := ianaindex.IANA.Encoding(label)
		if err != nil || encoding == nil {
			return input, nil //nolint:nilerr // An unknown encoding is read as UTF-8.
		}
		return encoding.NewDecoder().Reader(input), nil
	}
	p, hasRoot := junitParser{visit: visit}, false
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) && hasRoot {
			return nil
		}
		if err != nil {
			return errors.Wrap(err, "it is malformed or cut short")
		}
		switch token := token.(type) {
		case xml.StartElement:
			if !hasRoot && token.Name.Local != "testsuites" && token.Name.Local != "testsuite" {
				return errors.New("it is not JUnit XML")
			}
			hasRoot, err = true, p.start(token)
		case xml.EndElement:
			err = p.end(token.Name.Local)
		case xml.CharData:
			if p.test != nil {
				p.output.add(string(token))
			}
		}
		if err != nil {
			return err
		}
	}
}

func (p *junitParser) start(element xml.StartElement) error {
	if p.depth++; p.depth > maxXMLDepth {
		return errors.Newf("its elements nest more than %d deep", maxXMLDepth)
	}
	attribute := func(name string) string {
		for _, a := range element.Attr {
			if a.Name.Local == name {
				return a.Value
			}
		}
		return ""
	}
	var outer junitSuite
	if len(p.suites) > 0 {
		outer = p.suites[len(p.suites)-1]
	}
	switch name := element.Name.Local; {
	case name == "testsuite":
		failures, _ := strconv.Atoi(attribute("failures"))
		errs, _ := strconv.Atoi(attribute("errors"))
		p.suites = append(p.suites, junitSuite{name: attribute("name"), file: cmp.Or(attribute("file"), attribute("filepath"), outer.file), stated: failures + errs})
	case name == "testcase" && p.test != nil:
		return errMalformed
	case name == "testcase":
		p.test = &junitTest{suite: outer.name, class: attribute("classname"), name: attribute("name"), file: cmp.Or(attribute("file"), outer.file), outcome: events.TestPassed}
		p.output = clip{}
		if status := attribute("status"); status == "notrun" || status == "disabled" || status == "skipped" {
			p.test.outcome = events.TestSkipped
		}
	case p.test == nil:
	case name == "failure" || name == "error":
		p.test.outcome = events.TestFailed
		p.output.add(attribute("message") + "\n")
		// These are how pytest and Maven report a file or a class that they could not load.
		if attribute("message") == "collection failure" || p.test.name == "" || p.test.name == "initializationError" {
			p.test.outcome = events.TestNotLoaded
		}
	case name == "skipped" && p.test.outcome == events.TestPassed:
		p.test.outcome = events.TestSkipped
	}
	return nil
}

func (p *junitParser) end(name string) error {
	p.depth--
	switch name {
	case "testcase":
		test := *p.test
		if p.test = nil; isFailure(test.outcome) {
			test.output = p.output.String()
			for i := range p.suites {
				p.suites[i].failed++
			}
		}
		return p.visit(test)
	case "testsuite":
		suite := p.suites[len(p.suites)-1]
		p.suites = p.suites[:len(p.suites)-1]
		// Some tools give a file that does not load only as a count.
		if suite.stated > 0 && suite.failed == 0 {
			return p.visit(junitTest{class: suite.name, file: suite.file, outcome: events.TestNotLoaded, output: "The report counts a failure or an error that belongs to no test."})
		}
	}
	return nil
}

// withoutControls replaces the control characters that XML forbids. Tools copy them from the output of tests.
type withoutControls struct{ io.Reader }

func (w withoutControls) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	for i, c := range p[:n] {
		if c < ' ' && c != '\t' && c != '\n' && c != '\r' {
			p[i] = ' '
		}
	}
	return n, err
}
