package runner

import (
	"slices"
	"strings"

	"landfall/events"
)

// A nodeAdapter connects a runner that runs on Node.js. All of them share hooks/preload.cjs, which NODE_OPTIONS names.
// A shim would not do, since npm puts node_modules/.bin first on PATH. Each runner's own hook is hooks/RUNNER.cjs.
type nodeAdapter struct {
	name events.Runner
	// extra lists the hook's other files.
	extra []string
}

func (a nodeAdapter) runner() events.Runner { return a.name }

func (a nodeAdapter) install(h *Hooks) error {
	files := append([]string{string(a.name) + ".cjs"}, a.extra...)
	if !slices.ContainsFunc(h.additions, func(a addition) bool { return a.Name == "NODE_OPTIONS" }) {
		files = append(files, "preload.cjs", "report.cjs")
		path := h.path("preload.cjs")
		if !plainWord.MatchString(path) {
			path = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(path) + `"`
		}
		h.additions = append(h.additions, addition{Name: "NODE_OPTIONS", Text: "--require=" + path, Separator: " "})
	}
	for _, file := range files {
		if err := h.copyHook(file, file); err != nil {
			return err
		}
	}
	return nil
}

func (a nodeAdapter) read(h *Hooks, c *collector) { readRecords(h, c, a.name) }
