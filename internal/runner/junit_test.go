package runner

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

const surefire = `<?xml version="1.0" encoding="ISO-8859-1"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" name="com.x.FooTest" tests="4" errors="0" skipped="1" failures="1">
  <properties><property name="java.version" value="21"/></properties>
  <testcase name="caf` + "\xe9" + `" classname="com.x.FooTest"><flakyFailure message="once"/></testcase>
  <testcase name="adds" classname="com.x.FooTest$Inner"><failure message="expected 2"><![CDATA[at ` + "\x1b" + `FooTest.java:9]]></failure></testcase>
  <testcase name="later" classname="com.x.FooTest"><skipped/></testcase>
  <testcase name="" classname="com.x.BarTest"><error message="NoClassDefFoundError"/></testcase>
</testsuite>`

func TestSurefireReportsNameTheFilesOfTheirModule(t *testing.T) {
	const foo, report = "b/src/test/java/com/x/FooTest.java", "b/target/surefire-reports/TEST-com.x.FooTest.xml"
	h := install(t, Options{Runner: events.RunnerJUnit, Report: "**/surefire-reports/*.xml"}, map[string]string{
		"a/src/test/java/com/x/FooTest.java": "", foo: "", "b/target/test-classes/com/x/FooTest.class": "", "b/src/test/kotlin/BarTest.kt": "",
		"a/target/surefire-reports/stale.xml": surefire,
	})
	assert.NoFileExists(t, filepath.Join(h.dir, "a/target/surefire-reports/stale.xml"))
	writeFiles(t, h.dir, map[string]string{report: surefire})
	got, _ := h.Read()
	assert.Equal(t, events.TestReport{Runners: []events.Runner{events.RunnerJUnit}, Results: []events.TestResult{
		{Test: events.Test{Suite: "com.x.FooTest", File: foo, Name: "café"}, Outcome: events.TestPassed},
		{Test: events.Test{Suite: "com.x.FooTest$Inner", File: foo, Name: "adds"}, Outcome: events.TestFailed, Output: "expected 2\nat  FooTest.java:9"},
		{Test: events.Test{Suite: "com.x.FooTest", File: foo, Name: "later"}, Outcome: events.TestSkipped},
		{Test: events.Test{Suite: "com.x.BarTest", File: "b/src/test/kotlin/BarTest.kt"}, Outcome: events.TestNotLoaded, Output: "NoClassDefFoundError"},
	}}, got)
}

func TestJUnitDocuments(t *testing.T) {
	const passed, failed = `<testcase classname="c" name="a"/>`, `<testcase classname="c" name="b"><failure/></testcase>`
	for name, c := range map[string]struct {
		document, problem string
		selected, results []string
	}{
		"a file from a subfolder": {document: `<testsuites><testsuite file="./spec/a.rb">` + passed + `</testsuite></testsuites>`, results: []string{"passed app/spec/a.rb: a"}},
		"an absolute file":        {document: `<testsuite><testcase name="a" file="TOP/app/spec/a.rb"/></testsuite>`, results: []string{"passed app/spec/a.rb: a"}},
		"a file outside":          {document: `<testsuite name="s"><testcase name="a" file="../a.rb"/></testsuite>`, results: []string{"passed s: a"}},
		"an error of no test":     {document: `<testsuite name="rspec" errors="1"/>`, results: []string{"not-loaded rspec"}},
		"a selection": {
			document: `<testsuite><testcase name="left out" file="spec/a.rb"/>` + passed + `</testsuite>`, selected: []string{"b.rb"}, results: []string{"passed c: a"},
		},
		"cut short": {document: `<testsuite>` + passed + failed, problem: "report.xml: it is malformed or cut short", results: []string{"failed c: b"}},
		"empty":     {problem: "cut short"},
		"other XML": {document: `<project/>`, problem: "not JUnit XML"},
		"deep":      {document: strings.Repeat("<testsuite>", maxXMLDepth+1), problem: "nest"},
		"nested":    {document: `<testsuite><testcase><testcase/></testcase></testsuite>`, problem: "malformed"},
	} {
		t.Run(name, func(t *testing.T) {
			h := install(t, Options{Runner: events.RunnerJUnit, Report: "./report.xml", Select: c.selected}, map[string]string{"app/spec/a.rb": ""})
			writeFiles(t, h.dir, map[string]string{"report.xml": strings.ReplaceAll(c.document, "TOP", h.dir)})
			report, _ := h.Read()
			assert.Equal(t, c.results, summary(report))
			assert.Contains(t, report.Problem, c.problem)
			assert.Equal(t, c.problem == "", report.Problem == "")
		})
	}
}

func TestTheReportGlobStaysInTheCopy(t *testing.T) {
	_, err := Install(Options{Runner: events.RunnerAuto, Report: "../*.xml", Dir: t.TempDir(), Scratch: t.TempDir()})
	require.ErrorContains(t, err, "not a glob of files in the repository")
}

func TestPytestWithoutItsPluginGivesTheSameNames(t *testing.T) {
	h := install(t, Options{Runner: events.RunnerPytest}, map[string]string{"a/tests/test_x.py": "", "b/tests/test_x.py": "", "b/tests/test_y.py": ""})
	const document = `<testsuites><testsuite name="pytest" errors="1">
		<testcase classname="" name="tests.test_y"><error message="collection failure">ImportError</error></testcase>
		<testcase classname="tests.test_x.TestA" name="test_b[1.5]"/></testsuite></testsuites>`
	writeFiles(t, h.path(pytestFallbackFolder), map[string]string{
		filepath.Join(pytestTestVariable, h.dir, "b", pytestFallbackFile): document,
		filepath.Join("test_nested (call)", h.dir, pytestFallbackFile):    document,
	})
	report, _ := h.Read()
	assert.Equal(t, []string{"not-loaded b/tests/test_y.py", "passed b/tests/test_x.py: TestA::test_b[1.5]"}, summary(report))
}
