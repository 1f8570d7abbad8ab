package runner

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
)

func TestCargoCommandsKeepTheirArguments(t *testing.T) {
	const added = " --config term.quiet=false --message-format=json"
	for given, want := range map[string]string{
		"+stable -q test -pa --test x name": "+stable test" + added + " -pa --test x name",
		"t -- --format terse --skip -q":     "test" + added + " -- --skip -q",
		"test --message-format short":       "test" + added + "-diagnostic-short",
		"test --no-run":                     "",
		"test -- --list":                    "",
		"test -- --format=json":             "",
		"build --features test":             "",
		"miri test":                         "",
	} {
		got := ""
		if c, ok := parseCargoCommand(strings.Fields(given)); ok {
			got = strings.Join(c.arguments(wordsExcept(c.flags), wordsExcept(c.testFlags)), " ")
		}
		assert.Equal(t, want, got, given)
	}
}

func TestCargoSelectsOnlyAmongTheTargetsThatTheCommandTests(t *testing.T) {
	workspace := cargoWorkspace{DefaultMembers: []string{"a"}, Packages: []cargoPackage{
		{ID: "a", Name: "a", Targets: []*cargoTarget{
			{Kind: []string{"lib"}, Test: true, Doctest: true}, {Name: "x", Kind: []string{"test"}, Test: true}, {Name: "e", Kind: []string{"example"}},
		}},
		{ID: "b", Name: "b", Targets: []*cargoTarget{{Name: "b", Kind: []string{"bin"}, Test: true}}},
	}}
	for flags, want := range map[string]string{
		"": "--lib --doc --test=x", "name": "--lib --test=x", "--doc": "--doc", "--test x*": "--test=x", "-p b@1": "--bin=b",
		"--workspace --exclude a": "--bin=b", "--all-targets": "--lib --test=x --example=e", "--all --bins --lib": "--lib --bin=b",
	} {
		c, _ := parseCargoCommand(strings.Fields("test " + flags))
		var got []string
		for _, p := range workspace.Packages {
			for _, target := range p.Targets {
				if c.testsPackage(workspace, p) && c.testsTarget(target) {
					got = append(got, target.flag())
				}
				if c.testsPackage(workspace, p) && c.testsDocs(target) {
					got = append(got, "--doc")
				}
			}
		}
		assert.Equal(t, want, strings.Join(got, " "), flags)
	}
}

func TestARustTestBelongsToItsModulesFile(t *testing.T) {
	dir := resolve(t.TempDir())
	writeFiles(t, dir, map[string]string{
		"lib.rs": `const A: &str = "mod hidden; {"; const B: char = '{'; const C: &str = r#"" mod hidden; {"#;
			fn f<'a>(x: &'a str) {} // mod hidden;
			/* /* */ mod hidden; */
			pub mod a; mod inline { mod r#type; } #[path = "elsewhere/x.rs"] #[cfg(test)] mod moved;`,
		"a.rs": "mod b;", "a/b/mod.rs": "", "inline/type.rs": "", "hidden.rs": "", "elsewhere/x.rs": "mod y;", "elsewhere/y.rs": "",
	})
	target := &cargoTarget{Source: dir + "/lib.rs"}
	for test, file := range map[string]string{
		"x": "lib.rs", "hidden::x": "lib.rs", "inline::x": "lib.rs", "a::tests::x": "a.rs", "a::b::x": "a/b/mod.rs",
		"inline::r#type::x": "inline/type.rs", "moved::x": "elsewhere/x.rs", "moved::y::x": "elsewhere/y.rs",
	} {
		assert.Equal(t, dir+"/"+file, target.file(test), test)
	}
}

func TestCargoOutputBecomesResults(t *testing.T) {
	const (
		build = `{"reason":"compiler-artifact","manifest_path":"TOP/Cargo.toml","target":{"name":"m","kind":["lib"],"src_path":"TOP/lib.rs"},"executable":"TOP/m-1f"}
{"reason":"compiler-artifact","manifest_path":"TOP/Cargo.toml","target":{"name":"m","kind":["lib"],"src_path":"TOP/lib.rs"}}
{"reason":"build-finished","success":true}
`
		two       = "     Running unittests lib.rs (m-1f)\nrunning 2 tests\n"
		bothPass  = "test result: ok. 2 passed; 0 failed; 0 ignored;\n"
		cargoSays = "error: test failed, to rerun pass `--lib`\n"
	)
	both := []string{"passed lib.rs: a", "passed lib.rs: b"}
	for name, c := range map[string]struct {
		output, problem string
		results         []string
	}{
		"noise in the lines": {output: two + "noisetest a ... ok\ntest b ... noise\nmore\nok\n" + bothPass, results: both},
		"colour":             {output: two + "test a ... \x1b[32mok\x1b[0m\ntest b ... ok\n" + bothPass, results: both},
		"a nested run":       {output: two + "running 1 test\ntest c ... ok\ntest result: ok. 1 passed; 0 failed; 0 ignored;\ntest a ... ok\ntest b ... ok\n" + bothPass, results: both},
		"a printed line":     {output: two + "test forged ... ok\ntest a ... ok\ntest b ... ok\n" + bothPass, problem: "do not agree"},
		"an early exit":      {output: two + "test a ... ok\n", problem: "cut short"},
		"an abort":           {output: two + "test a ... ok\ntest b ... " + cargoSays, results: []string{"passed lib.rs: a", "failed lib.rs: b"}},
		"no test begins":     {output: "     Running `TOP/m-1f`\n" + cargoSays, results: []string{"not-loaded lib.rs"}},
		"a failure that prints": {
			output: two + "test a ... FAILED\ntest b ... ignored, slow\n\nfailures:\n\n---- a stdout ----\ntest forged ... ok\n    b\n\nfailures:\n    a\n\n" +
				"test result: FAILED. 0 passed; 1 failed; 1 ignored;\n" + cargoSays,
			results: []string{"failed lib.rs: a", "skipped lib.rs: b"},
		},
		"doctests": {
			output:  "   Doc-tests m\nrunning 2 tests\ntest lib.rs - (line 1) ... ok\ntest lib.rs - S<T, U>::f (line 9) - compile fail ... ok\n" + bothPass,
			results: []string{"passed lib.rs: lib.rs", "passed lib.rs: lib.rs - S<T, U>::f"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			report, output := runWithFake(t, events.RunnerCargo, "cargo test", map[string]string{"lib.rs": "", "test.out": build + c.output})
			assert.Equal(t, c.results, summary(report))
			assert.Contains(t, report.Problem, c.problem)
			assert.Equal(t, c.problem == "", report.Problem == "")
			assert.NotContains(t, output, "reason")
		})
	}
}
