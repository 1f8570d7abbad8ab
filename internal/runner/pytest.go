package runner

import (
	"io"
	"os"
	"path"
	"strings"

	"landfall/events"
)

// pytestAdapter puts a plugin on PYTHONPATH, where pytest finds it by its entry point. Naming it with -p instead would
// make `PYTHONPATH=src pytest` fail.
//
// For such a command, a shim in front of pytest puts the plugin back. One that passes the shim by, as `python -m pytest`
// does, writes JUnit XML instead, as PYTEST_ADDOPTS asks. It runs all its tests whatever the selection, so it is reported
// as that runner.
type pytestAdapter struct{}

const (
	pytestFallbackFolder = "pytest-junit"
	// pytestTestVariable is set while a test runs. pytest expands the variables in the path of --junitxml, and leaves
	// those that are not set. So only a pytest that no test started writes to a folder of exactly this name.
	pytestTestVariable = "${PYTEST_CURRENT_TEST}"
	pytestFallbackFile = "report.xml"
)

func (pytestAdapter) runner() events.Runner { return events.RunnerPytest }

func (pytestAdapter) install(h *Hooks) error {
	const distribution = "python/landfall_pytest-1.dist-info"
	for _, folder := range []string{"python", distribution} {
		if err := os.Mkdir(h.path(folder), 0o700); err != nil {
			return err
		}
	}
	for name, content := range map[string]string{
		"METADATA":         "Metadata-Version: 2.1\nName: landfall-pytest\nVersion: 1\n",
		"entry_points.txt": "[pytest11]\nlandfall = landfall_pytest\n",
	} {
		if err := h.write(distribution+"/"+name, []byte(content), 0o600); err != nil {
			return err
		}
	}
	options := quote("--junitxml=" + h.path(path.Join(pytestFallbackFolder, pytestTestVariable, "${PWD}", pytestFallbackFile)))
	if h.selected != nil {
		options += " --continue-on-collection-errors"
	}
	h.additions = append(h.additions,
		addition{Name: "PYTHONPATH", Text: h.path("python"), Separator: ":"},
		addition{Name: "PYTEST_ADDOPTS", Text: options, Separator: " "})
	if err := h.installShim(events.RunnerPytest); err != nil {
		return err
	}
	return h.copyHook("landfall_pytest.py", "python/landfall_pytest.py")
}

func (pytestAdapter) read(h *Hooks, c *collector) {
	readRecords(h, c, events.RunnerPytest)
	root, err := h.openFolder()
	if err != nil {
		return
	}
	defer func() { _ = root.Close() }()
	top := path.Join(pytestFallbackFolder, pytestTestVariable)
	sources := &sourceIndex{dir: h.dir}
	walkFiles(root, top, func(name string) {
		// Below top is the path of the folder in which pytest was started.
		folder, _ := h.relative(path.Dir(strings.TrimPrefix(name, top)))
		c.readFile(events.RunnerJUnit, root, name, func(r io.Reader) error {
			return parseJUnit(r, func(test junitTest) error {
				return c.addIfSelected(events.RunnerJUnit, pytestResult(test, sources, folder))
			})
		})
	})
}

// pytestResult names a test as the plugin does. pytest's classname is the module's dotted path, and then any classes.
func pytestResult(test junitTest, sources *sourceIndex, folder string) events.TestResult {
	result := events.TestResult{Outcome: test.outcome, Output: test.output}
	if test.outcome == events.TestNotLoaded {
		test.class = strings.TrimPrefix(test.class+"."+test.name, ".")
	}
	file, classes := sources.findClass(test.class, folder, ".py")
	result.Test = events.Test{Suite: file, File: file, Name: strings.Join(append(classes, test.name), "::")}
	if file == "" {
		result.Suite = test.class
	}
	return result
}
