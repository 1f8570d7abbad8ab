package runner

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

func TestGoCommandsKeepTheirArguments(t *testing.T) {
	for given, want := range map[string]string{
		"test":                              "test -json",
		"test -v -run X ./a ./b -count 1":   "test -run X -count 1 ./a ./b -json",
		"-C dir test ./...":                 "-C dir test ./... -json",
		"test -C=dir ./...":                 "-C=dir test ./... -json",
		"test ./a -own value -tags x":       "test -tags x ./a -json -own value",
		"test -own ./a":                     "test -json -own ./a",
		"test ./a -args -c -v":              "test ./a -json -args -c -v",
		"test -ldflags -c ./a -short other": "test -ldflags -c -short ./a -json other",
		"test -c ./a":                       "",
		"test -list . ./a":                  "",
		"help test":                         "",
		"list test":                         "",
	} {
		got := ""
		if c, ok := parseGoCommand(strings.Fields(given), ""); ok {
			got = strings.Join(c.arguments(c.packages), " ")
		}
		assert.Equal(t, want, got, given)
	}
	c, _ := parseGoCommand([]string{"test", "-v=false"}, "-json -v")
	assert.True(t, c.isOn("json"))
	assert.False(t, c.isOn("v"))
}

// goEvents turns lines of "ACTION TEST OUTPUT" into the JSON of package m. A dash stands for no test.
func goEvents(t *testing.T, script string) string {
	var out strings.Builder
	for line := range strings.SplitSeq(script, ";") {
		fields := strings.SplitN(strings.TrimSpace(line)+"  ", " ", 3)
		e := goEvent{Action: fields[0], Package: "m", Test: strings.TrimPrefix(fields[1], "-"), Output: strings.TrimSpace(fields[2]) + "\n"}
		require.NoError(t, json.NewEncoder(&out).Encode(e))
	}
	return out.String()
}

func TestGoEventsBecomeResultsAndText(t *testing.T) {
	const passing = "run TestA; output TestA === RUN   TestA; output TestA log; pass TestA; output - PASS; output - ok m; pass"
	for name, c := range map[string]struct {
		command, events, problem, output string
		results                          []string
	}{
		"quiet":   {events: passing, results: []string{"passed a_test.go: TestA"}, output: "ok m\n"},
		"verbose": {command: "go test -v ./...", events: passing, results: []string{"passed a_test.go: TestA"}, output: "=== RUN   TestA\nlog\nPASS\nok m\n"},
		"failure": {
			events:  "run TestA; output TestA why; output TestA --- FAIL: TestA (0s); fail TestA; fail",
			results: []string{"failed a_test.go: TestA"}, output: "--- FAIL: TestA (0s)\nwhy\nFAIL\n",
		},
		"timeout": {
			events:  "run TestB; pause TestB; run TestA; output TestA panic: test timed out; fail",
			results: []string{"failed a_test.go: TestA"}, output: "panic: test timed out\nFAIL\n",
		},
		"panic in init":           {events: "output - panic: why; fail", results: []string{"not-loaded ."}, output: "panic: why\nFAIL\n"},
		"TestMain runs nothing":   {events: "pass"},
		"TestMain prints results": {events: "pass TestA; pass"},
		"TestMain prints a run":   {events: "run TestA; pass TestA; pass", problem: "cut short"},
		"exit in a test":          {events: "run TestA; pass TestA; run TestB; pass", problem: "exited during TestB"},
		"pass and fail": {
			events: "run TestA; fail TestA; run TestA; pass TestA; fail", results: []string{"failed a_test.go: TestA"},
			problem: "TestA both passed and failed", output: "FAIL\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if c.command == "" {
				c.command = "go test ./..."
			}
			report, output := runWithFake(t, events.RunnerGo, c.command, map[string]string{
				"list.out":  `{"ImportPath":"m","Dir":"TOP","TestGoFiles":["a_test.go"]}`,
				"test.out":  goEvents(t, c.events),
				"a_test.go": "package m\nfunc TestA(t *testing.T) {}\nfunc TestB(t *testing.T) {}",
			})
			assert.Equal(t, c.results, summary(report))
			assert.Contains(t, report.Problem, c.problem)
			assert.Equal(t, c.problem == "", report.Problem == "")
			assert.Equal(t, c.output, output)
		})
	}
}

func TestTheGoShimPassesOnOtherCommandsAndTheExitStatus(t *testing.T) {
	files := map[string]string{"list.out": "listed\n", "test.out": "FAIL\tm [build failed]\n"}
	report, output := runWithFake(t, events.RunnerGo, "go list; go list test; go test -c", files)
	assert.Zero(t, report)
	assert.Equal(t, "listed\nlisted\n"+files["test.out"], output)

	report, output = runWithFake(t, events.RunnerGo, "STATUS=2 go test; echo $?", files)
	assert.Equal(t, []string{"not-loaded m"}, summary(report))
	assert.Equal(t, files["test.out"]+"2\n", output)
}

func TestGoTestsAreSelectedByFile(t *testing.T) {
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{
		"a/plain_test.go":  "package a\nfunc TestA(t *testing.T) { t.Run(name, f) }\nfunc Example() {}\nfunc Testing() {}",
		"a/suite_test.go":  "package a\nfunc TestS(t *testing.T) { suite.Run(t, new(S)) }\nfunc (s *S) TestOne() {}",
		"a/method_test.go": "package a\nfunc (s *S) TestTwo() {}",
		"a/other_test.go":  "package a\nfunc TestO(t *testing.T) { suite.Run(t, &O{}) }\nfunc (O) TestTwo() {}",
		"b/b_test.go":      "package b\nfunc TestA(t *testing.T) {}",
	})
	a := &goPackage{ImportPath: "a", Dir: dir + "/a", TestGoFiles: strings.Fields("plain_test.go suite_test.go method_test.go other_test.go")}
	b := &goPackage{ImportPath: "b", Dir: dir + "/b", XTestGoFiles: []string{"b_test.go"}}
	for test, file := range map[string]string{
		"TestA/TestTwo": "plain", "TestS": "suite", "TestS/TestOne": "suite", "TestS/TestTwo/x": "method", "TestO/TestTwo": "other",
	} {
		assert.Equal(t, file+"_test.go", filepath.Base(a.file(test)), test)
	}
	for _, c := range []struct {
		files, run string
		only       []events.Test
		want       []goBatch
	}{
		{files: "README"},
		{files: "a/plain", only: []events.Test{{File: "a/plain_test.go", Name: "TestA/x"}}, want: []goBatch{{[]string{"a"}, "^(TestA)$"}}},
		{files: "a/method", only: []events.Test{{File: "a/method_test.go", Name: "TestS/TestTwo"}}, want: []goBatch{{[]string{"a"}, "^(TestS)$/^(TestTwo)$"}}},
		{files: "a/method", only: []events.Test{{File: "a/method_test.go", Name: "TestGone"}}, want: []goBatch{{[]string{"a"}, "^$"}}},
		{files: "a/plain b/b", only: []events.Test{{File: "a/plain_test.go", Name: "Example"}}, want: []goBatch{{[]string{"a"}, "^(Example)$"}, {[]string{"b"}, "^(TestA)$"}}},
		{files: "a/plain", want: []goBatch{{[]string{"a"}, "^(Example|TestA)$"}}},
		{files: "a/plain", run: "A/(x|y)|[/|]", want: []goBatch{{[]string{"a"}, "^(TestA)$/(x|y)"}}},
		{files: "a/plain", run: "None", want: []goBatch{{[]string{"a"}, "^$"}}},
		{files: "a/method", want: []goBatch{{[]string{"a"}, "^(TestS)$/^(TestTwo)$"}}},
		{files: "a/method a/suite", want: []goBatch{{[]string{"a"}, "^(TestS)$"}}},
		{files: "a/plain b/b", want: []goBatch{{[]string{"a", "b"}, "^(Example|TestA)$|^(TestA)$"}}},
		{files: "a/other b/b", want: []goBatch{{[]string{"a"}, "^(TestO)$"}, {[]string{"b"}, "^(TestA)$"}}},
	} {
		selected := selection{}
		for file := range strings.FieldsSeq(c.files) {
			selected[filepath.Join(dir, file+"_test.go")] = true
		}
		assert.Equal(t, c.want, selectGoTests([]*goPackage{a, b}, selected, newNameFilter(dir, c.only), c.run), "%s -run %s", c.files, c.run)
	}
}
